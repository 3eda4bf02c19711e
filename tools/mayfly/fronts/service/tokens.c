#include "mayfly/fronts/service/tokens.h"

#include <string.h>

#include "mayfly/common/digest.h"
#include "mayfly/common/text.h"
#include "mayfly/fronts/service/log.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define SECRET_DIGITS 48

#define SELECT_VALID                                                     \
    "SELECT id, tenant, role, created_ns, name, expires_ns FROM tokens " \
    "WHERE revoked_ns IS NULL AND (expires_ns IS NULL OR expires_ns > ?) "

const char *const role_names[] = {"reviewer", "user", "approver", "admin"};

/* With 192 random bits there is nothing to guess, so a salt or a slow hash would add nothing. */
static struct digest digest_of(const char *text)
{
    crypto_hash_sha256_state hash;
    crypto_hash_sha256_init(&hash);
    crypto_hash_sha256_update(&hash, (const unsigned char *)text, strlen(text));
    return digest_finish(&hash);
}

int token_add(struct store *store, const struct token_request *asked, struct token *token,
              struct error *error)
{
    char id[sizeof token->id], secret[SECRET_DIGITS + 1];
    text_random_id(id, sizeof id - 1);
    text_random_id(secret, SECRET_DIGITS);
    memcpy(token->id, id, sizeof id);
    snprintf(token->text, sizeof token->text, asked->for_e2b ? "e2b_%s%s" : "mayfly_%s_%s", id,
             secret);
    struct digest digest = digest_of(token->text);
    TRY(WITH_ROOM(
        store,
        database_run(&store->writer, error,
                     "INSERT INTO tokens (id, digest, tenant, role, created_ns, name, expires_ns)"
                     " VALUES (?, ?, ?, ?, ?, ?, nullif(?, 0))",
                     "ttttiti", id, digest.text, asked->tenant, role_names[asked->role],
                     realtime_ns(), asked->name, asked->expires_ns)));
    return 0;
}

static int revoke_now(struct store *store, const char *id, struct revoked_token *revoked,
                      struct error *error)
{
    struct digest digest = digest_of(id);
    CLEANUP(rows_close)
    struct rows rows = database_query(&store->writer, error,
                                      "UPDATE tokens SET revoked_ns = coalesce(revoked_ns, ?) "
                                      "WHERE id = ? OR digest = ? RETURNING id, tenant",
                                      "itt", realtime_ns(), id, digest.text);
    int found = rows_next(&rows);
    if (found <= 0)
        return found
                   ?: fail(error, ENOENT,
                           "there is no such token: `mayfly token ls` shows their ids");
    snprintf(revoked->id, sizeof revoked->id, "%s", rows_text(&rows, 0));
    snprintf(revoked->tenant, sizeof revoked->tenant, "%s", rows_text(&rows, 1));
    return rows_next(&rows); /* which commits */
}

int token_revoke(struct store *store, const char *id, struct revoked_token *revoked,
                 struct error *error)
{
    return WITH_ROOM(store, revoke_now(store, id, revoked, error));
}

int token_list(struct store *store, json_t *array, struct error *error)
{
    CLEANUP(rows_close)
    struct rows rows =
        database_query(&store->reader, error, SELECT_VALID "ORDER BY rowid", "i", realtime_ns());
    int more;
    while ((more = rows_next(&rows)) > 0) {
        json_t *token = json_pack("{ss ss ss so ss? so}", "id", rows_text(&rows, 0), "tenant",
                                  rows_text(&rows, 1), "role", rows_text(&rows, 2), "created",
                                  json_time(rows_integer(&rows, 3)), "name", rows_text(&rows, 4),
                                  "expires", json_time_or_null(rows_integer(&rows, 5)));
        if (json_array_append_new(array, token) < 0)
            return fail(error, ENOMEM, "there is no memory to list the tokens");
    }
    return more;
}

static int identify(struct store *store, const char *digest, const char *id, struct caller *caller,
                    struct error *error)
{
    CLEANUP(rows_close)
    struct rows rows =
        database_query(&store->reader, error, SELECT_VALID "AND (digest = ? OR id = ?)", "itt",
                       realtime_ns(), digest, id);
    int found = rows_next(&rows);
    if (found <= 0)
        return found;
    const char *name = rows_text(&rows, 4);
    *caller = (struct caller){.role = ROLE_ADMIN, .expires_ns = rows_integer(&rows, 5)};
    snprintf(caller->token_id, sizeof caller->token_id, "%s", rows_text(&rows, 0));
    snprintf(caller->name, sizeof caller->name, "%s", name ?: "");
    snprintf(caller->actor, sizeof caller->actor, name ? "%s (token:%s)" : "%stoken:%s", name ?: "",
             rows_text(&rows, 0));
    snprintf(caller->tenant, sizeof caller->tenant, "%s", rows_text(&rows, 1));
    while (caller->role > ROLE_REVIEWER &&
           strcmp(role_names[caller->role], rows_text(&rows, 2)) != 0)
        caller->role--;
    return 1;
}

int token_check(struct store *store, const char *text, struct caller *caller, struct error *error)
{
    return identify(store, digest_of(text).text, "", caller, error);
}

int token_check_id(struct store *store, const char *id, struct caller *caller, struct error *error)
{
    return identify(store, "", id, caller, error);
}
