/* PCRE2 patterns, tried on hostile text within a budget. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "vmm/base/error.h"

struct pattern;

int pattern_compile(struct pattern **pattern, const char *text, struct error *error);
void pattern_free(struct pattern *pattern);

/* What all the searches for one job share, on one thread. Starts as all zeros. */
struct searcher {
    struct pcre2_real_match_data_8 *match;
    struct pcre2_real_match_context_8 *context;
    int64_t cpu_deadline_ns;
    int64_t checked_at_ns;
    int cancel_fd;
};

/* The budget grows with the `size` of all that is to be searched. The searcher must not move. */
int searcher_open(struct searcher *searcher, uint64_t size, int cancel_fd);

struct match {
    size_t offset, size;
};

/* Returns 1 with the first `match`, or 0 for none. -ECANCELED if the caller gave up,
 * and -E2BIG, with the limit's name in `error`, if the question stays open. */
int searcher_find(struct searcher *searcher, const struct pattern *pattern, const char *text,
                  size_t size, struct match *match, struct error *error);

void searcher_close(struct searcher *searcher);
