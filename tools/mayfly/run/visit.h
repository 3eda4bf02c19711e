/* One conversation with the agent of a lasting sandbox, for work that runs no job. */
#pragma once

#include "mayfly/run/front.h"

/* Starts as VISIT_NONE, and must not be moved once it is open. */
struct visit {
    struct plan plan;
    struct sandbox sandbox;
    struct link link;
    int64_t waited_ns; /* for visit_next, beyond what the frames so far have earned */
};

#define VISIT_NONE          \
    {                       \
        .link = LINK_CLOSED \
    }
#define AUTO_VISIT(name) CLEANUP(visit_close) struct visit name = VISIT_NONE

struct visit_purpose {
    const char *needs; /* what came with PROTOCOL_PROCESSES, as a user knows it; or NULL */
    bool follows;      /* the stream will only wait for news */
    bool has_files;    /* it acts as the job's user */
};

/* Passes lasting_admit, and connects. All later failures go through `result` too, so that must
 * outlive the visit, as must the front's places, room and `cancel_fd`. */
int visit_open(struct visit *visit, const struct job *job, struct visit_purpose purpose,
               const struct job_front *front, struct result *result);

/* Gives the agent time for one more step. */
void visit_renew_deadline(struct visit *visit);

/* As link_next, for a reader that may itself be slow. Only the time spent here counts against the
 * agent, and each frame earns it time by its size. */
int visit_next(struct visit *visit, struct frame *frame);

void visit_close(struct visit *visit);
