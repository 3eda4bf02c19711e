/* The job that the agent hands to the runner, and what the process must change to become it. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

#include "guest/runners/handover.h"

/* The fields of /proc/self/stat that PR_SET_MM_MAP wants repeated. */
struct memory_layout {
    uint64_t start_code, end_code, start_stack, start_data, end_data, start_brk;
};

struct runner_request {
    struct memory_layout layout;
    struct handover handover;
    char *texts; /* the arguments, then the environment; never freed, like those of exec */
    bool has_new_stdin;
    FILE *script;
    char *script_path;   /* absolute, but otherwise as it was given */
    char *script_folder; /* with links resolved */
};

/* Does what can be done ahead, tells the agent that the runner is warm, and waits for the job. */
bool request_await(struct runner_request *request);

/* False unless the script is a readable file of source: Python has other ways to run the rest. */
bool request_open_script(struct runner_request *request);

/* Shows the job's arguments and environment in /proc/self. */
bool request_show_in_proc(const struct runner_request *request);

/* Replaces this process with a fresh interpreter for the job. */
_Noreturn void request_start_afresh(const struct runner_request *request);
