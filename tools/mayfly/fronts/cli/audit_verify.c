/* mayfly audit verify */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "mayfly/audit/verify.h"
#include "mayfly/command/options.h"
#include "mayfly/fronts/cli/commands.h"
#include "vmm/base/cleanup.h"

#define EXIT_CODE_DAMAGED 1

static int set_hash(void *field, const char *text, struct error *error)
{
    if (strspn(text, "0123456789abcdef") != CHAIN_HASH_DIGITS || text[CHAIN_HASH_DIGITS])
        return fail(error, EINVAL, "give the %d digits that `audit verify` printed",
                    CHAIN_HASH_DIGITS);
    memcpy(field, text, CHAIN_HASH_DIGITS + 1);
    return 0;
}

static const struct setting settings[] = {
    {"head", 0, NULL, "HASH", "a head kept from earlier, which the log must still reach", set_hash,
     offsetof(struct chain_check, head)},
    {"from", 0, NULL, "HASH", "the last hash in the rotated files that you have moved away",
     set_hash, offsetof(struct chain_check, from)},
    {0},
};

static int verify(const struct invocation *invocation)
{
    struct error error;
    struct chain_check check = {0};
    const struct option_group groups[] = {{settings, &check}, {0}};
    int status = options_read(invocation, groups, NULL, &error);
    if (status != 0)
        return status < 0 ? give_up(&error) : 0;
    int is_intact = audit_verify(&check, &invocation->places, &error);
    if (is_intact < 0)
        return give_up(&error);
    if (!is_intact) {
        say("%s", error.text);
        return EXIT_CODE_DAMAGED;
    }
    say("%" PRIu64 " records are intact; keep their head hash on another machine", check.lines);
    puts(check.last.hash);
    return 0;
}

const struct command audit_verify_command = {
    .name = "audit verify",
    .summary = "Check the audit log's chain and print its head; exit with 1 if it is damaged",
    .usage = "[--head HASH] [--from HASH]",
    .example = "  mayfly audit verify > head.txt\n",
    .run = verify,
};
