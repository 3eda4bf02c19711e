/* Bearer tokens. Only their digests are stored. */
#pragma once

#include <jansson.h>

#include "mayfly/fronts/service/caller.h"
#include "mayfly/fronts/service/store.h"

extern const char *const role_names[ROLE_COUNT];

#define BEARER "Bearer "

/* "mayfly_ID_SECRET", so that its holder can tell which one to revoke. E2B's clients need the
 * spelling "e2b_IDSECRET". */
struct token {
    char id[13];
    char text[96];
};

struct token_request {
    const char *tenant;
    enum role role;
    char *name;         /* of the person or program that holds it, or NULL */
    int64_t expires_ns; /* on the wall clock, or 0 for never */
    bool for_e2b;
};

int token_add(struct store *store, const struct token_request *asked, struct token *token,
              struct error *error);

struct revoked_token {
    char id[13];
    char tenant[NAME_CAPACITY];
};

/* Takes an id or a whole token. -ENOENT if there is none; revoking twice is no failure. */
int token_revoke(struct store *store, const char *id, struct revoked_token *revoked,
                 struct error *error);

/* Appends those that are valid, oldest first. */
int token_list(struct store *store, json_t *array, struct error *error);

/* Returns 1 and fills `caller` for a token that is valid now, and 0 for any other text. */
int token_check(struct store *store, const char *text, struct caller *caller, struct error *error);

/* The same by its id. */
int token_check_id(struct store *store, const char *id, struct caller *caller, struct error *error);
