/* Passes this command's stdin on to a detached process. */
#pragma once

#include <pthread.h>

#include "mayfly/run/processes.h"

/* Returns at the end of stdin. With a `terminal`, its size is passed on too, whenever it changes.
 */
int forward_stdin(const struct job *job, uint32_t pid, struct terminal *terminal,
                  const struct job_front *front, struct result *result);

/* The same on a thread of its own, with this command's terminal if the process has one. It then
 * closes a stdin that is no terminal. Starts as all zeros. */
struct forwarder {
    bool is_running;
    pthread_t thread;
    const struct job *job;
    uint32_t pid;
    struct job_front front; /* whose `cancel_fd` stops it */
    struct terminal terminal;
};

int forwarder_start(struct forwarder *forwarder, const struct job *job,
                    const struct frame_process *process, const struct job_front *front,
                    struct error *error);
void forwarder_stop(struct forwarder *forwarder);
