#include "mayfly/isolation/scratch_grants.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "mayfly/isolation/scratch_claims.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

/* A grant runs ahead by as much as has been asked for, so that a busy guest seldom waits. */
#define MIN_STEP_BYTES (64 * KIB)
#define MAX_STEP_BYTES (4 * MIB)
#define STACK_BYTES (256 * KIB)

struct grantor {
    struct places places; /* a copy, since nobody waits for the thread */
    char tenant[65];
    int socket;
    uint64_t spent_bytes;
    struct scratch_claim claim;
};

static void grantor_free(struct grantor **grantor)
{
    if (!*grantor)
        return;
    scratch_claim_release(&(*grantor)->claim);
    close_fd(&(*grantor)->socket);
    free(TAKE(*grantor));
}

/* Returns the new total, or 0. */
static uint64_t grant(struct grantor *grantor, uint64_t wanted)
{
    uint64_t least = roundup(wanted, MIN_STEP_BYTES);
    const uint64_t offers[] = {least + MIN(least, MAX_STEP_BYTES), least};
    for (size_t i = 0; i < ARRAY_LENGTH(offers); i++)
        if (scratch_claim_grow(&grantor->claim, &grantor->places, grantor->tenant,
                               grantor->spent_bytes + offers[i]) == 0)
            return offers[i];
    return 0;
}

/* Each answer must lead to a larger claim, so a hijacked monitor cannot keep the thread busy. */
static void *answer_requests(void *context)
{
    CLEANUP(grantor_free) struct grantor *grantor = context;
    uint64_t wanted, granted = 0;
    while (read_exactly(grantor->socket, &wanted, sizeof wanted) == 0 && wanted > granted &&
           wanted <= INT64_MAX && (granted = grant(grantor, wanted)) > 0 &&
           send_with_fds(grantor->socket, &granted, sizeof granted, NULL, 0) == 0)
        continue;
    shutdown(grantor->socket, SHUT_WR);
    TEMP_FAILURE_RETRY(poll(&(struct pollfd){.fd = grantor->socket, .events = POLLRDHUP}, 1, -1));
    return NULL;
}

static int start_thread(struct grantor *grantor)
{
    pthread_attr_t attributes;
    sigset_t all;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_t thread;
    int code = pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED)
                   ?: pthread_attr_setstacksize(&attributes, STACK_BYTES)
                   ?: pthread_attr_setsigmask_np(&attributes, &all)
                   ?: pthread_create(&thread, &attributes, answer_requests, grantor);
    pthread_attr_destroy(&attributes);
    return -code;
}

static int start(const struct places *places, const char *tenant, uint64_t spent_bytes)
{
    CLEANUP(grantor_free) struct grantor *grantor = malloc(sizeof *grantor);
    if (!grantor)
        return -ENOMEM;
    *grantor = (struct grantor){
        .places = *places, .socket = -1, .spent_bytes = spent_bytes, .claim = SCRATCH_NO_CLAIM};
    snprintf(grantor->tenant, sizeof grantor->tenant, "%s", tenant);
    if (spent_bytes > 0)
        TRY(scratch_claim_spent(&grantor->claim, places, tenant, spent_bytes));
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    grantor->socket = pair[0];
    AUTO_CLOSE int far_end = pair[1];
    TRY(start_thread(grantor));
    grantor = NULL;
    return take_fd(&far_end);
}

int scratch_grants_start(const struct places *places, const char *tenant, uint64_t spent_bytes,
                         struct error *error)
{
    int fd = start(places, tenant, spent_bytes);
    if (fd < 0)
        return fail(error, -fd, "cannot count the job's writes in %s/" CLAIM_FOLDER ": %s",
                    places->state.text, strerror(-fd));
    return fd;
}
