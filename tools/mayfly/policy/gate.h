/* What all work on a sandbox passes first: the tenant's ceilings, the rules, and approval. */
#pragma once

#include "mayfly/policy/approval.h"
#include "mayfly/policy/filter.h"
#include "mayfly/policy/pinned.h"

/* For a front that cannot spare a thread to wait, as `hold` in its struct job_front:
 *   1. Run the job. If `pending` is then set, nothing has run, and the result is to be dropped.
 *   2. Keep the job and the result's `job_id`, on disk if need be. approval_withdraw cancels it.
 *   3. Once approval_poll no longer says APPROVAL_PENDING, run it again with that `job_id` in the
 *      front. It meets the policy of that moment, and runs only if it is still what was approved.
 * Running it again too soon only sets `pending` again, and too often holds it anew. */
struct hold {
    struct approval_owner *owner; /* as in struct approval_request */
    bool pending;                 /* starts as false */
    bool must_not_start;          /* a job that could start is left pending, with no request */
};

/* Is told of each new request for approval. It must not block. */
struct hold_listener {
    void (*hear)(struct hold_listener *listener, const struct audit_subject *subject,
                 const struct rule *rule);
};

/* The caller sets the first group, which is borrowed, and leaves the rest as zeros. */
struct gate {
    const struct places *places;
    const struct policy *policy;
    struct limits max; /* the ceilings of the front itself, or zeros */
    int input_fd;      /* the job's stdin if that is streamed, else -1 */
    int cancel_fd;     /* readable once the caller gives up, or -1 */
    struct hold *hold; /* with none, gate_pass waits for approval */
    bool may_be_held;  /* the job has come here before, under the same id */
    void (*on_held)(const char *id, const char *why); /* or NULL */
    void (*before_waiting)(void *context);            /* for approval; or NULL */
    void *context;
    struct hold_listener *listener; /* or NULL */
    const struct blob *meta;        /* the job's, for approvers; or NULL */
    enum operation operation;
    struct plan *plan;               /* its limits are lowered to the ceilings */
    const struct timeouts *timeouts; /* as in struct candidate */

    /* What is to run in place of the caller's job, from which it borrows. Its input files are those
     * that the rules saw. */
    struct job job;
    struct listed_file *confined;
    struct pinned pinned;
    struct hits hits;
    struct audit_subject subject;
    bool is_pending; /* as in struct hold */
};

/* Fails through `result` for a job that a ceiling or a rule denies. It records and holds nothing.
 */
int gate_judge(struct gate *gate, const struct job *job, struct result *result);

/* The same for real: records each rule that hits, adds the result's flags, and waits for approval
 * unless there is a `hold`. Returns 0 only if `gate->job` may run now. */
int gate_pass(struct gate *gate, const struct job *job, const struct audit_subject *subject,
              struct result *result);

/* For work that has passed. */
bool gate_needed_approval(const struct gate *gate);

void gate_close(struct gate *gate);
