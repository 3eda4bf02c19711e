/*
 * A counted clock skips to the next timer whenever the CPU is idle, and the CPU is idle while the
 * host serves a file. A single read could then use up any timeout. So a thread of the lowest
 * priority always has a timer close by, and idle time passes in steps that take the emulator about
 * as long as they last.
 */
#include "rig.d/rig.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#define STEP_MICROSECONDS 100

static void *pace(void *unused)
{
    errno = pthread_setschedparam(pthread_self(), SCHED_IDLE, &(struct sched_param){0});
    require(errno == 0, "lower the pacer's priority");
    for (;;)
        usleep(STEP_MICROSECONDS);
    return unused;
}

void pacer_start(void)
{
    pthread_t thread;

    errno = pthread_create(&thread, NULL, pace, NULL);
    require(errno == 0, "start the pacer");
}
