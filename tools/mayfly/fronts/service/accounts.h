/* What each tenant makes the daemon itself hold, in memory and in files with no name. All is
 * counted before it is spent, and a tenant waits only for its own work, or for work that soon ends.
 */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "mayfly/common/blob.h"
#include "mayfly/fronts/service/caller.h"

struct pool {
    uint64_t taken;
    TAILQ_HEAD(, pool_waiter) waiters;
};

struct account {
    struct accounts *accounts;
    struct account *next;
    char tenant[NAME_CAPACITY];
    struct pool memory;  /* for large JSON, while it is parsed and judged */
    struct pool bodies;  /* large ones, from their first byte until they have been dealt with */
    struct pool replies; /* large ones, until they have been read */

    /* For all the tenant's blobs. It gives -ENOSPC at the disk's reserve, and well before that to a
     * tenant that already holds much, so that some room is always left for another. */
    struct blob_room room;
    _Atomic uint64_t spooled_bytes;
};

/* Starts as ACCOUNTS_NONE. */
struct accounts {
    pthread_mutex_t lock;
    const struct places *places;
    int state_fd;
    uint64_t memory_bytes; /* for one tenant */
    struct pool memory;    /* of all tenants */
    struct account *first;
};

#define ACCOUNTS_NONE                                     \
    {                                                     \
        .lock = PTHREAD_MUTEX_INITIALIZER, .state_fd = -1 \
    }

int accounts_open(struct accounts *accounts, const struct places *places, uint64_t slots,
                  struct error *error);
void accounts_close(struct accounts *accounts);

/* It lasts as long as the service. NULL if memory ran out. */
struct account *account_of(struct accounts *accounts, const char *tenant);

/* A part of a pool. All zeros holds nothing. */
struct claim {
    struct accounts *accounts;
    struct pool *pools[2];
    uint64_t bytes;
};

/* Waits for its turn, and until the pool, with `bytes` more, is within `max_bytes` or else empty.
 * -ECANCELED once `cancel_fd` is readable. */
int claim_disk(struct claim *claim, struct account *account, struct pool *pool, uint64_t bytes,
               uint64_t max_bytes, int cancel_fd);

/* With no wait. False if it does not fit. */
bool claim_disk_now(struct claim *claim, struct account *account, struct pool *pool, uint64_t bytes,
                    uint64_t max_bytes);

/* As claim_disk, for memory, which only a job that finds no disk keeps while it runs.
 * A job's worker `is_urgent`, since it may have a slot. */
int claim_memory(struct claim *claim, struct account *account, uint64_t bytes, bool is_urgent,
                 int cancel_fd);

/* The same for parsing and judging a JSON text of so many values. A small one needs no claim. */
int claim_for_json(struct claim *claim, struct account *account, uint64_t text_bytes, size_t values,
                   bool is_urgent, int cancel_fd);

/* With no wait. False if the pool would pass `max_bytes`, and has other claims. */
bool claim_grow(struct claim *claim, uint64_t bytes, uint64_t max_bytes);

void claim_shrink(struct claim *claim, uint64_t bytes);
void claim_release(struct claim *claim);
