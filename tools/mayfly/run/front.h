/* What a front lends to the work that it passes down. */
#pragma once

#include "mayfly/agent/streams.h"
#include "mayfly/common/places.h"
#include "mayfly/job/job.h"
#include "mayfly/policy/gate.h"

struct job_front {
    const struct places *places;
    const struct policy *policy; /* loaded, and never NULL */
    struct stream_ends streams;  /* with no `input_fd`, stdin is the job's own `input` */
    int out_fd;                  /* the folder that receives /job/out, or -1 */
    bool keep_out;               /* with no folder: put those files in the result */
    int cancel_fd;               /* readable once the caller gives up, or -1. It is never read */
    bool exiting;                /* the process ends after this job */

    /* The most that this front gives a job, whatever the policy allows. 0 is no ceiling. */
    struct limits max;

    /* For a job that needs approval. With no `hold`, the call waits for it. Either may be NULL. */
    struct hold *hold;
    void (*on_held)(const char *id, const char *why);
    struct hold_listener *hold_listener; /* these two are as in struct gate */
    const struct blob *meta;

    /* May be NULL. Called for each port that the host chose, before the job starts. */
    void (*on_published)(struct published_port port);

    /* May be NULL. Called with `context` between two cases, when the job has no sandbox. It may
     * block while other jobs have their turn, but not once `cancel_fd` is readable. */
    void (*between_cases)(void *context);

    /* May be NULL. Called with `context`, perhaps twice, once the work has been judged and holds
     * nothing large in memory. Work that the disk had no room for runs without this call. */
    void (*on_judged)(void *context);
    void *context;

    /* May be NULL. For a front that counts the memory of sandboxes: it takes the place of
     * lasting_resume_admitted, and calls that once it has found room. */
    int (*resume)(const struct plan *plan, bool cold, const struct job_front *front,
                  struct result *result);
    void *resume_context;

    /* As in struct sandbox_spec. */
    bool shares_disk;
    struct sandbox_meter *meter;
    struct ready_pool *ready;
    uint64_t jobs_waiting;

    /* For the audit log, as in struct audit_subject. With no `job_id`, one is made up. */
    const char *job_id;
    const char *label;
    const char *actor;
};
