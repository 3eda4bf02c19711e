/* A runner's side of handover.h, and what its process must change to become the job. */
#pragma once

#include <stdbool.h>

#include "guest/runners/handover.h"

/* The fields of /proc/self/stat that PR_SET_MM_MAP wants repeated. */
struct memory_layout {
    uint64_t start_code, end_code, start_stack, start_data, end_data, start_brk;
};

struct runner_request {
    uint64_t *unused_bytes; /* the content of RUNNER_UNUSED_FD */
    uint64_t started_bytes; /* resident at step 1 */
    struct memory_layout layout;
    struct handover handover;
    char *texts; /* the arguments, then the environment; never freed, like those of exec */
    bool has_new_stdin;
};

/* Takes over the agent's descriptors. */
bool request_begin(struct runner_request *request);

/* Steps 1 and 2. */
bool request_announce_start(struct runner_request *request);

/* Tells the agent that the runner is warm, and waits for the job. */
bool request_await(struct runner_request *request);

/* Shows the job's arguments and environment in /proc/self. */
bool request_show_in_proc(const struct runner_request *request);

/* The job's environment in the form of `environ`, or NULL. */
char **request_variables(const struct runner_request *request);

/* Replaces this process with a fresh interpreter for the job. */
_Noreturn void request_start_afresh(const struct runner_request *request);
