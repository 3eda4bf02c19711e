/* Bearer tokens. Only their digests are stored. */
#pragma once

#include <jansson.h>

#include "mayfly/fronts/service/caller.h"
#include "mayfly/fronts/service/store.h"

extern const char *const role_names[ROLE_COUNT];

/* "mayfly_ID_SECRET", so that its holder can tell which one to revoke. */
struct token {
    char id[13];
    char text[96];
};

int token_add(struct store *store, const char *tenant, enum role role, struct token *token,
              struct error *error);

struct revoked_token {
    char id[13];
    char tenant[NAME_CAPACITY];
};

/* Takes an id or a whole token. -ENOENT if there is none; revoking twice is no failure. */
int token_revoke(struct store *store, const char *id, struct revoked_token *revoked,
                 struct error *error);

/* Appends those that are not revoked, oldest first. */
int token_list(struct store *store, json_t *array, struct error *error);

/* Returns 1 and fills `caller` for a token that is valid now, and 0 for any other text. */
int token_check(struct store *store, const char *text, struct caller *caller, struct error *error);
