/* mayfly audit verify */
#include <inttypes.h>
#include <string.h>

#include "mayfly/audit/chain.h"
#include "mayfly/audit/reader.h"
#include "mayfly/command/options.h"
#include "mayfly/fronts/cli/commands.h"
#include "vmm/base/cleanup.h"

#define EXIT_CODE_DAMAGED 1

struct chain_check {
    char head[CHAIN_HASH_DIGITS + 1];
    char from[CHAIN_HASH_DIGITS + 1];
    struct chain_link last;
    uint64_t lines;
    bool head_seen;
};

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

/* NULL if the line is sound. */
static const char *fault_of(struct chain_check *check, const struct log_reader *reader)
{
    struct chain_link link;
    if (!chain_read(&link, reader->line, reader->size) ||
        !chain_is_intact(&link, reader->line, reader->size))
        return "it has been edited, or put in by hand";
    bool follows = strcmp(link.previous, check->last.hash) == 0;
    if (!follows && check->lines == 0)
        return "the lines before it are missing; if you moved them away, give --from";
    if (!follows && link.number == check->last.number + 1)
        return "the line before it has been replaced";
    if (!follows)
        return "lines have been removed or reordered here";
    check->last = link;
    check->lines++;
    check->head_seen |= strcmp(link.hash, check->head) == 0;
    return NULL;
}

static int check_lines(struct chain_check *check, struct log_reader *reader)
{
    struct error error;
    int status;
    while ((status = log_reader_next(reader, &error)) > 0) {
        if (reader->line[reader->size - 1] != '\n') {
            say("%s, line %lu: it is torn, as by a crash, and the next record will replace it",
                reader->name, reader->line_number);
            return EXIT_CODE_DAMAGED;
        }
        const char *fault = fault_of(check, reader);
        if (fault) {
            say("%s, line %lu: %s", reader->name, reader->line_number, fault);
            return EXIT_CODE_DAMAGED;
        }
    }
    return status < 0 ? give_up(&error) : 0;
}

static int verify(const struct invocation *invocation)
{
    struct error error;
    struct chain_check check = {.last = chain_origin()};
    const struct option_group groups[] = {{settings, &check}, {0}};
    int status = options_read(invocation, groups, NULL, &error);
    if (status != 0)
        return status < 0 ? give_up(&error) : 0;
    if (check.from[0])
        memcpy(check.last.hash, check.from, sizeof check.from);
    check.head_seen = !check.head[0] || strcmp(check.head, check.last.hash) == 0;

    CLEANUP(log_reader_close) struct log_reader reader = {0};
    if (log_reader_open(&reader, &invocation->places, &error) < 0)
        return give_up(&error);
    int code = check_lines(&check, &reader);
    if (code != 0)
        return code;
    if (!check.head_seen) {
        say("no line has the hash given as --head: the log has been cut off or rewritten");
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
