/* The variables that a job with a network gets. Each function assigns them in `env`. */
#pragma once

#include "mayfly/job/secret.h"

/* Those that lead HTTP clients to the proxy. */
int variables_for_proxy(struct texts *env);

/* Those that make TLS clients trust the sandbox's authority, if there are secrets. */
int variables_for_trust(struct texts *env, const struct secrets *secrets);

/* Each secret's name, with its placeholder. */
int variables_for_secrets(struct texts *env, const struct secrets *secrets);
