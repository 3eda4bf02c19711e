/* A value that a job may use and not see. The job gets a placeholder, and the proxy puts the value
 * in its place in requests to the secret's destinations. No message here repeats a value. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "mayfly/common/texts.h"
#include "vmm/base/error.h"

#define MAX_SECRETS 32
#define MAX_SECRET_BYTES 8192
#define MAX_SECRET_DESTINATIONS 16

struct secret {
    char *name;                /* of the job's variable */
    char *value;               /* printable; NULL in a sandbox's record */
    struct texts destinations; /* as destination_format spells them */
    bool is_default;           /* it is that of a batch or service, and the job did not name it */
};

/* Owns its items. All zeros is an empty list. */
struct secrets {
    struct secret *items;
    size_t count;
};

/* Adds NAME@HOST:PORT, with the value of this process's variable NAME. That variable is removed, so
 * that no child gets it. */
int secrets_add_option(struct secrets *secrets, const char *text, struct error *error);

/* Adds an array of {"name", "value", "destinations"}. Each replaces a default of its name. */
int secrets_add_json(struct secrets *secrets, json_t *array, struct error *error);

/* Fails if one of the variables has the name of a secret. */
int secrets_check_env(const struct secrets *secrets, const struct texts *env, struct error *error);

/* Adds copies, which count as defaults. */
int secrets_add_defaults(struct secrets *secrets, const struct secrets *defaults);

/* What secrets_add_json reads, or NULL if memory ran out. */
json_t *secrets_with_values(const struct secrets *secrets);

/* The same with no values, which is all that a record or an approver gets, and its reader. */
json_t *secrets_describe(const struct secrets *secrets);
int secrets_read_description(struct secrets *secrets, const json_t *array);

/* Adds the destinations of those that are not defaults to an allowlist. */
int secrets_allow(const struct secrets *secrets, struct texts *allow, struct error *error);

/* It depends on the name alone, so that it stays valid in a fork, and a held job stays the same. */
struct placeholder {
    char text[sizeof "mayfly_secret_" + 32];
};

struct placeholder secret_placeholder(const struct secret *secret);

void secrets_free(struct secrets *secrets);
