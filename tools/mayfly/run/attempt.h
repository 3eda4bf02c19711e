/* One task in one fresh sandbox: attempt_run, then perhaps attempt_fetch_out, then attempt_end. */
#pragma once

#include "mayfly/agent/task.h"
#include "mayfly/isolation/isolation.h"
#include "mayfly/job/file_list.h"
#include "mayfly/network/network.h"
#include "mayfly/plan/source.h"

/* The caller sets the first group, which is borrowed, and leaves the rest as zeros. */
struct attempt {
    const struct isolation *level;
    const struct sandbox_spec *spec;
    const struct task *task;
    const struct file_list *inputs;
    const struct file_list *case_files; /* or NULL */
    const struct source *source;        /* its files go in after those, if it has any */
    const struct file_list *built;      /* the compiler's product, or NULL */
    struct streams *streams;
    const struct network_request *network_request;    /* or NULL */
    void (*on_published)(struct published_port port); /* as in struct job_front */

    struct sandbox sandbox;
    struct link link;
    int64_t started_ns; /* once the sandbox has started, and until it has been metered */
    struct network *network;
    int idle_network;  /* what network_keep_stream gave */
    bool end_reported; /* by the agent, so the link can be used further */
};

/* Blocks until the task has ended, and leaves its verdict in `result` and the sandbox standing. */
void attempt_run(struct attempt *attempt, struct result *result);

/* Takes /job/out, if the task asked for that and the agent still answers, into the folder `out_fd`,
 * or into the result if that is -1. */
void attempt_fetch_out(struct attempt *attempt, int out_fd, struct result *result);

/* Takes the file or folder at `path` out of a sandbox whose task was `ok`, after attempt_fetch_out
 * if at all. Returns 1 if it passes `caps`, and -ENOENT, leaving `result` alone, if it is not
 * there. */
int attempt_fetch_path(struct attempt *attempt, const char *path, const struct frame_fetch *caps,
                       struct file_list *files, struct result *result);

/* Follows every attempt_run. `exiting` is as for sandbox_destroy. */
void attempt_end(struct attempt *attempt, bool exiting);
