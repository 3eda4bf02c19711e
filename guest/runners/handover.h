/* How the agent hands a job to a warm runner. Both come from one build, so there is no version.
 *
 * The agent starts the image's interpreter with the runner preloaded from RUNNER_LIBRARY_FD. Once
 * warm, the runner writes one byte to RUNNER_SOCKET_FD. It then reads a struct handover, followed
 * by the job's arguments and its environment, each text ending in NUL, and closes the socket. A
 * descriptor that comes with the struct is the job's stdin. */
#pragma once

#include <stdint.h>

#define RUNNER_SOCKET_FD 3
#define RUNNER_LIBRARY_FD 4
#define RUNNER_PRELOAD "LD_PRELOAD=/proc/self/fd/4"

struct handover {
    uint32_t argument_count;
    uint32_t argument_bytes;
    uint32_t variable_count;
    uint32_t variable_bytes;
    uint32_t environment_changed; /* since the runner started */
};
