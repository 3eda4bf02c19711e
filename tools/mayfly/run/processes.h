/* The detached processes of a lasting sandbox. They are the agent's to remember, so they outlast
 * every caller, and a pause. The rules of lasting.h hold. A refusal by the sandbox leaves its cause
 * in the result's `os_error`, as guest/protocol/lasting.h says. */
#pragma once

#include <jansson.h>

#include "guest/protocol/lasting.h"
#include "mayfly/run/visit.h"

/* Reads a pid into a uint32_t, and a signal's name or number into another. */
setter set_pid, set_signal;

/* Appends an object for each, oldest first. */
int processes_list(const struct job *job, const struct job_front *front, json_t *array,
                   struct result *result);

struct process_order {
    struct frame_control control;
    const struct bytes *input; /* for PROCESS_WRITE and PROCESS_FEED */
    int64_t timeout_ns;        /* for the process to take each piece of that, or 0 for any time */
};

int process_tell(const struct job *job, const struct process_order *order,
                 const struct job_front *front, struct result *result);

/* Starts as PROCESS_FOLLOWER_NONE, and is bound as a visit is. */
struct process_follower {
    struct visit visit;
    struct frame_follow request;
    uint64_t offsets[2]; /* of the next output */
    uint64_t received;
    struct frame_process process; /* which gets its end when that comes */
    json_t *description;          /* as in the list, and likewise */
};

#define PROCESS_FOLLOWER_NONE \
    {                         \
        .visit = VISIT_NONE   \
    }

int process_follow(struct process_follower *follower, const struct job *job,
                   const struct frame_follow *request, const struct job_front *front,
                   struct result *result);

enum process_news {
    PROCESS_NO_NEWS,
    PROCESS_OUTPUT,
    PROCESS_SKIPPED, /* `size` bytes that are no longer kept */
    PROCESS_IS_DONE, /* all that was asked for has come */
};

struct process_output {
    int index;        /* 0 for stdout, and 1 for stderr */
    const char *data; /* until the next call */
    size_t size;
};

/* Returns an enum process_news, by `until_ns` on the monotonic clock at the latest. */
int process_next(struct process_follower *follower, struct process_output *output,
                 int64_t until_ns);

/* The output as {"text"}, with "base64" too if it is not UTF-8, or as {"skipped"}. */
json_t *process_output_to_json(const struct process_output *output);

/* Waits up to `wait_ns` for the process to end, which may be INT64_MAX. Leaves its description in a
 * follower that is not yet open, with the tail of each stream. */
int process_await(struct process_follower *follower, const struct job *job, uint32_t pid,
                  int64_t wait_ns, const struct job_front *front, struct result *result);

/* Gives the verdict and figures of a process that has ended to an empty result. */
void process_judge(const struct frame_exit *report, struct result *result);

void process_follower_close(struct process_follower *follower);
