/* The checkers and interactors that this process has compiled. Any thread may call these. */
#pragma once

#include "mayfly/plan/plan.h"

struct judge_key {
    unsigned char digest[32];
};

/* Of all that the compiler sees, and of the tenant. */
struct judge_key judge_key_of(const struct job *job, const struct plan *plan);

/* Returns 1 with the program's files in `built`. After 0, the caller compiles it while others wait,
 * and must call judge_cache_put. -ECANCELED once `cancel_fd` is readable. */
int judge_cache_get(const struct judge_key *key, struct file_list *built, int cancel_fd);

/* `built` is NULL if the compiler failed. */
void judge_cache_put(const struct judge_key *key, const struct file_list *built);
