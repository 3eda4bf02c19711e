/* The agent's side of a warm runner: an interpreter that has started, and waits for its script in
 * the very process that becomes the job. guest/runners/handover.h says how the two talk. */
#pragma once

#include "guest/init/process.h"
#include "guest/init/runner_kinds.h"

/* Starts as `{0}`. */
struct runner {
    const struct runner_kind *kind;
    bool is_waiting;
    bool has_preloads;
    int socket;
    int unused_fd;
    uint64_t loaded_bytes;      /* what that held before the job could write to it */
    struct job_command command; /* that it was started with, less its own additions */
};

/* Spawns the runner `name` as `process`, and waits until it is warm. The arguments of `setting` are
 * modules to preload. If there are none and the image cannot host the runner, that is no failure:
 * `is_waiting` stays false, and `process` must be closed. */
int runner_start(struct runner *runner, const char *name, struct process *process,
                 const struct job_command *setting, const struct user *user, struct error *error);

/* Whether a new file at `path` could have changed how the interpreter started. */
bool runner_depends_on(const char *path);

/* Whether the job would behave as in an interpreter started for it. */
bool runner_can_serve(const struct runner *runner, const struct job_command *command,
                      const struct frame_start *start);

/* Lets the runner's process go on as the job. `input_fd` becomes its stdin, unless that is -1. */
int runner_hand_over(struct runner *runner, const struct job_command *command, int input_fd,
                     struct error *error);

/* How much of its resident memory holds modules that the job never imported. */
uint64_t runner_unused_bytes(const struct runner *runner);

/* The process is the caller's to close. */
void runner_close(struct runner *runner);
