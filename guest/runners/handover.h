/* How the agent hands a job to a warm runner. Both come from one build, so there is no version.
 *
 * The agent starts the image's interpreter so that it loads the runner from RUNNER_LIBRARY_FD. On
 * RUNNER_SOCKET_FD, the two then take these turns:
 *
 * 1. The runner writes a byte once it has done what a fresh interpreter would do too.
 * 2. The agent answers with a byte. From here on, the runner's new memory is not the job's.
 * 3. The runner loads what jobs often need, and writes a byte.
 * 4. The agent writes a struct handover, followed by the job's arguments and its environment, each
 *    text ending in NUL. A descriptor that comes with the struct is the job's stdin.
 *
 * RUNNER_UNUSED_FD is a file of one uint64_t: how many bytes of the process's resident memory hold
 * what was loaded in step 3, and the job has not asked for. The runner closes all three. */
#pragma once

#include <stdint.h>

/* Above the interpreter's own, which so get their usual numbers. */
#define RUNNER_FIRST_FD 61
#define RUNNER_SOCKET_FD 61
#define RUNNER_UNUSED_FD 62
#define RUNNER_LIBRARY_FD 63
#define RUNNER_LIBRARY "/proc/self/fd/63"

struct handover {
    uint32_t argument_count;
    uint32_t argument_bytes;
    uint32_t variable_count;
    uint32_t variable_bytes;
    uint32_t environment_changed; /* since the runner started */
};
