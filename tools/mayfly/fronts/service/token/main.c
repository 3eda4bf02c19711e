/* mayfly-token: `mayfly token`, apart so that jobs need not load SQLite. */
#include <stdio.h>
#include <string.h>

#include "mayfly/audit/audit.h"
#include "mayfly/command/options.h"
#include "mayfly/common/text.h"
#include "mayfly/fronts/service/log.h"
#include "mayfly/fronts/service/tokens.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

static int set_role(void *field, const char *text, struct error *error)
{
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        if (strcasecmp(text, role_names[role]) == 0) {
            *(enum role *)field = role;
            return 0;
        }
    }
    return fail(error, EINVAL, "'%s' is no role: use user, reviewer, approver or admin", text);
}

static int set_holder(void *field, const char *text, struct error *error)
{
    if (strlen(text) >= NAME_CAPACITY || strcmp(escaped(text).text, text) != 0)
        return fail(error, EINVAL, "a name is at most %d bytes of UTF-8, with no hidden character",
                    NAME_CAPACITY - 1);
    return set_text(field, text, error);
}

static int set_expiry(void *field, const char *text, struct error *error)
{
    int64_t left_ns, now = realtime_ns();
    TRY(set_duration(&left_ns, text, error));
    *(int64_t *)field = now + MIN(left_ns, INT64_MAX - now);
    return 0;
}

#define FIELD(name) offsetof(struct token_request, name)

static const struct setting add_settings[] = {
    {"name", 0, NULL, "TEXT", "who holds it, for approvers and records", set_holder, FIELD(name)},
    {"role", 0, NULL, "ROLE", "user, reviewer, approver or admin (default: user)", set_role,
     FIELD(role)},
    {"expires", 0, NULL, "TIME", "how long it is valid, such as 30d (default: for ever)",
     set_expiry, FIELD(expires_ns)},
    {"e2b", 0, NULL, NULL, "spell it as E2B's clients want an API key", set_flag, FIELD(for_e2b)},
    {0},
};

static void token_request_free(struct token_request *asked)
{
    free(asked->name);
}

static const struct setting json_settings[] = {
    {"json", 0, NULL, NULL, "print JSON", set_flag, 0},
    {0},
};

/* Returns 1 if only help was asked for. */
static int read_one_word(const struct invocation *invocation, const struct option_group *groups,
                         struct operands *operands, struct error *error)
{
    int status = options_read(invocation, groups, operands, error);
    if (status == 0 && operands->words.count != 1)
        return fail(error, EINVAL, "usage: mayfly %s %s", invocation->command->name,
                    invocation->command->usage);
    return status;
}

static int add(const struct invocation *invocation, struct store *store, struct error *error)
{
    CLEANUP(token_request_free) struct token_request asked = {.role = ROLE_USER};
    bool json = false;
    const struct option_group groups[] = {{add_settings, &asked}, {json_settings, &json}, {0}};
    CLEANUP(operands_free) struct operands operands = {0};
    int status = read_one_word(invocation, groups, &operands, error);
    if (status != 0)
        return status;
    const char *tenant = asked.tenant = operands.words.items[0], *role = role_names[asked.role];
    if (!text_is_name(tenant))
        return fail(error, EINVAL, "'%s' cannot name a tenant: use " NAME_RULE, tenant);
    struct token token;
    TRY(store_open(store, &invocation->places, error));
    TRY(token_add(store, &asked, &token, error));
    const struct audit_subject subject = {.places = &invocation->places, .tenant = tenant};
    status = audit_action(&subject, "token_add",
                          json_pack("{s:s, s:s, s:s*, s:o*}", "token", token.id, "role", role,
                                    "name", asked.name, "expires",
                                    asked.expires_ns ? json_time(asked.expires_ns) : NULL),
                          error);
    if (status < 0) {
        token_revoke(store, token.id, &(struct revoked_token){0}, &(struct error){0});
        return status;
    }
    if (json)
        printf("{\"id\": \"%s\", \"tenant\": \"%s\", \"role\": \"%s\", \"token\": \"%s\"}\n",
               token.id, tenant, role, token.text);
    else
        puts(token.text);
    return 0;
}

static const char *text_at(const json_t *token, const char *key)
{
    return json_string_value(json_object_get(token, key));
}

static void print_table(const json_t *tokens)
{
    int width = (int)strlen("TENANT");
    size_t i;
    const json_t *token;
    json_array_foreach (tokens, i, token)
        width = MAX(width, (int)strlen(text_at(token, "tenant")));
    printf("%-12s  %-*s  %-8s  %-24s  %-24s  %s\n", "ID", width, "TENANT", "ROLE", "CREATED",
           "EXPIRES", "NAME");
    json_array_foreach (tokens, i, token)
        printf("%-12s  %-*s  %-8s  %-24s  %-24s  %s\n", text_at(token, "id"), width,
               text_at(token, "tenant"), text_at(token, "role"), text_at(token, "created"),
               text_at(token, "expires") ?: "never", text_at(token, "name") ?: "-");
}

static int list(const struct invocation *invocation, struct store *store, struct error *error)
{
    bool json = false;
    const struct option_group groups[] = {{json_settings, &json}, {0}};
    int status = options_read(invocation, groups, NULL, error);
    if (status != 0)
        return status;
    json_auto_t *tokens = json_array();
    TRY(store_open(store, &invocation->places, error));
    TRY(token_list(store, tokens, error));
    if (!json)
        print_table(tokens);
    else if (json_dumpf(tokens, stdout, 0) == 0)
        putchar('\n');
    return 0;
}

static int revoke_one(const struct invocation *invocation, struct store *store, struct error *error)
{
    CLEANUP(operands_free) struct operands operands = {0};
    int status = read_one_word(invocation, (const struct option_group[]){{0}}, &operands, error);
    if (status != 0)
        return status;
    TRY(store_open(store, &invocation->places, error));
    struct revoked_token revoked;
    TRY(token_revoke(store, operands.words.items[0], &revoked, error));
    const struct audit_subject subject = {.places = &invocation->places, .tenant = revoked.tenant};
    audit_removal(&subject, "token_revoke", json_pack("{s:s}", "token", revoked.id));
    return 0;
}

#define WITH_STORE(name, work)                                             \
    static int name(const struct invocation *invocation)                   \
    {                                                                      \
        CLEANUP(store_close) struct store store = {0};                     \
        struct error error;                                                \
        return work(invocation, &store, &error) < 0 ? give_up(&error) : 0; \
    }

WITH_STORE(run_add, add)
WITH_STORE(run_ls, list)
WITH_STORE(run_revoke, revoke_one)

static const struct command add_command = {
    .name = "token add",
    .summary = "Make a token for a tenant, and print it this once",
    .usage = "TENANT [--name TEXT] [--role ROLE] [--expires TIME] [--e2b]",
    .example = "  mayfly token add acme > acme.token\n",
    .run = run_add,
};

static const struct command ls_command = {
    .name = "token ls",
    .summary = "List the tokens that are valid",
    .usage = "[--json]",
    .example = "  mayfly token ls\n",
    .run = run_ls,
};

static const struct command revoke_command = {
    .name = "token revoke",
    .summary = "Refuse a token from its next request on",
    .usage = "ID",
    .example = "  mayfly token revoke 3f9c2a7b10de\n",
    .run = run_revoke,
};

int main(int argc, char **argv)
{
    static const struct command *const parts[] = {&add_command, &ls_command, &revoke_command, NULL};
    struct command whole = token_command;
    whole.parts = parts;
    whole.run = command_run_part;
    return command_finish(command_run_handed_over(&whole, argv + MIN(argc, 1)));
}
