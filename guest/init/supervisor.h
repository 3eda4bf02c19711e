/* Attends a detached process, in the session that started it: keeps its log, holds it to its
 * limits, and serves the letters of other sessions. */
#pragma once

#include "guest/init/followers.h"
#include "guest/init/job_limits.h"
#include "guest/init/registry.h"

enum supervisor_request {
    SUPERVISOR_FOLLOW,  /* has `follow`, and the stream */
    SUPERVISOR_CONTROL, /* has `control`. A write is answered with the descriptor to write to */
};

/* Starts as SUPERVISOR_NONE. */
struct supervisor {
    struct job_limits limits;
    struct process_log *log;
    struct followers followers;
    int mailbox;
    int64_t started_ns;
    int64_t deadline_ns; /* or INT64_MAX */
};

#define SUPERVISOR_NONE ((struct supervisor){.mailbox = -1})

struct process_name {
    char text[12];
};

/* Its name in the registry. */
struct process_name process_name_of(uint32_t pid);

/* Registers a process that has just been spawned. `start` must outlive the supervisor. */
int supervisor_open(struct supervisor *supervisor, const struct registry *registry,
                    struct process *process, const struct job_command *command,
                    const struct frame_start *start);

/* Returns once the process has ended, and its followers have heard of that. What it has started may
 * still linger. */
void supervisor_run(struct supervisor *supervisor);

void supervisor_close(struct supervisor *supervisor);
