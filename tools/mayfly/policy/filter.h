/* Tries a policy's rules on a job. */
#pragma once

#include "mayfly/policy/policy.h"
#include "mayfly/policy/rule.h"
#include "mayfly/sandbox/record.h"

/* A job as the rules see it. Its input files are pinned. */
struct candidate {
    const struct job *job;
    const struct plan *plan;
    enum operation operation;
    const struct timeouts *timeouts; /* as asked for a new lasting sandbox, else NULL */
    bool streamed_stdin;
};

struct hit {
    const struct policy_file *file;
    const struct rule *rule;
    enum action action; /* the rule's, or ACTION_DENY if its pattern reached a limit */
    bool undecided;     /* for that reason */
    enum part part;     /* if the rule has a pattern */
    char reason[512];   /* may name a file or variable of the job's, escaped */
    json_t *match;      /* for an approver: where it is, and the text with its context; or NULL */
};

/* Starts as all zeros. */
struct hits {
    struct hit *items;
    size_t count;
    enum action action; /* the severest */
};

/* Fails only with -ENOMEM or -ECANCELED. */
int filter_run(const struct policy *policy, const struct candidate *candidate, int cancel_fd,
               struct hits *hits);

/* Whether a rule would hold the job, or search its input files. They need not be pinned yet. */
bool filter_needs_files(const struct policy *policy, const struct candidate *candidate);

void hits_free(struct hits *hits);

/* The code as its interpreter or compiler will get it, without any test. */
const struct bytes *candidate_code(const struct candidate *candidate);

/* A command with its arguments, or only the arguments of code. */
const struct texts *candidate_words(const struct candidate *candidate);
