#include "mayfly/fronts/service/accounts.h"

#include <malloc.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "mayfly/common/disk_space.h"
#include "mayfly/common/lock.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

/* The least is what the largest job takes: twice its text. */
#define MIN_MEMORY_BYTES (128 * MIB)
#define MEMORY_BYTES_PER_SLOT (16 * MIB)
#define TENANTS_AT_FULL_MEMORY 4
#define BYTES_PER_JSON_VALUE 256
#define MIN_TRIMMED_BYTES (4 * MIB)

#define CANCEL_POLL_NS (250 * NS_PER_MS)

struct pool_waiter {
    TAILQ_ENTRY(pool_waiter) link;
    pthread_cond_t woken;
};

int accounts_open(struct accounts *accounts, const struct places *places, uint64_t slots,
                  struct error *error)
{
    accounts->places = places;
    accounts->memory_bytes = MAX(MIN_MEMORY_BYTES, slots * MEMORY_BYTES_PER_SLOT);
    TAILQ_INIT(&accounts->memory.waiters);
    return MIN(accounts->state_fd = places_open_state(places, ".", error), 0);
}

void accounts_close(struct accounts *accounts)
{
    for (struct account *account; (account = accounts->first); free(account))
        accounts->first = account->next;
    close_fd(&accounts->state_fd);
}

/* A tenant must leave a quarter as much free as it holds. */
static int take_room(void *context, uint64_t bytes)
{
    struct account *account = context;
    TRY(disk_space_check(account->accounts->state_fd, bytes + account->spooled_bytes / 4));
    account->spooled_bytes += bytes;
    return 0;
}

static void give_room_back(void *context, uint64_t bytes)
{
    struct account *account = context;
    account->spooled_bytes -= bytes;
}

struct account *account_of(struct accounts *accounts, const char *tenant)
{
    LOCKED(&accounts->lock);
    struct account *account = accounts->first;
    while (account && strcmp(account->tenant, tenant) != 0)
        account = account->next;
    if (account || !(account = malloc(sizeof *account)))
        return account;
    *account = (struct account){
        .accounts = accounts,
        .next = accounts->first,
        .room = {accounts->places, take_room, give_room_back, account},
    };
    snprintf(account->tenant, sizeof account->tenant, "%s", tenant);
    TAILQ_INIT(&account->memory.waiters);
    TAILQ_INIT(&account->bodies.waiters);
    TAILQ_INIT(&account->replies.waiters);
    return accounts->first = account;
}

static void wake_first(struct pool *pool)
{
    if (!TAILQ_EMPTY(&pool->waiters))
        pthread_cond_signal(&TAILQ_FIRST(&pool->waiters)->woken);
}

/* False if the waiter has been cancelled. */
static bool doze(struct accounts *accounts, struct pool_waiter *waiter, int cancel_fd)
{
    int64_t until = monotonic_ns() + CANCEL_POLL_NS;
    pthread_cond_clockwait(&waiter->woken, &accounts->lock, CLOCK_MONOTONIC,
                           &(struct timespec){until / NS_PER_SECOND, until % NS_PER_SECOND});
    return poll(&(struct pollfd){.fd = cancel_fd, .events = POLLIN}, 1, 0) <= 0;
}

static bool fits(const struct pool *pool, uint64_t bytes, uint64_t max_bytes)
{
    return pool->taken == 0 || pool->taken + bytes <= max_bytes;
}

static int take(struct claim *claim, struct pool *pool, uint64_t max_bytes, bool is_urgent,
                int cancel_fd)
{
    LOCKED(&claim->accounts->lock);
    struct pool_waiter waiter = {.woken = PTHREAD_COND_INITIALIZER};
    if (is_urgent)
        TAILQ_INSERT_HEAD(&pool->waiters, &waiter, link);
    else
        TAILQ_INSERT_TAIL(&pool->waiters, &waiter, link);
    bool is_wanted = true;
    while (is_wanted &&
           (TAILQ_FIRST(&pool->waiters) != &waiter || !fits(pool, claim->bytes, max_bytes)))
        is_wanted = doze(claim->accounts, &waiter, cancel_fd);
    TAILQ_REMOVE(&pool->waiters, &waiter, link);
    wake_first(pool);
    if (!is_wanted)
        return -ECANCELED;
    pool->taken += claim->bytes;
    claim->pools[claim->pools[0] != NULL] = pool;
    return 0;
}

int claim_disk(struct claim *claim, struct account *account, struct pool *pool, uint64_t bytes,
               uint64_t max_bytes, int cancel_fd)
{
    *claim = (struct claim){.accounts = account->accounts, .bytes = bytes};
    return take(claim, pool, max_bytes, false, cancel_fd);
}

bool claim_disk_now(struct claim *claim, struct account *account, struct pool *pool, uint64_t bytes,
                    uint64_t max_bytes)
{
    LOCKED(&account->accounts->lock);
    if (!fits(pool, bytes, max_bytes))
        return false;
    pool->taken += bytes;
    *claim = (struct claim){account->accounts, {pool}, bytes};
    return true;
}

int claim_memory(struct claim *claim, struct account *account, uint64_t bytes, bool is_urgent,
                 int cancel_fd)
{
    struct accounts *accounts = account->accounts;
    *claim = (struct claim){.accounts = accounts, .bytes = bytes};
    TRY(take(claim, &account->memory, accounts->memory_bytes, is_urgent, cancel_fd));
    return take(claim, &accounts->memory, TENANTS_AT_FULL_MEMORY * accounts->memory_bytes, false,
                cancel_fd);
}

int claim_for_json(struct claim *claim, struct account *account, uint64_t text_bytes, size_t values,
                   bool is_urgent, int cancel_fd)
{
    if (text_bytes <= MAX_BLOB_IN_MEMORY)
        return 0;
    /* The parser's buffer and its strings, then those and the job's, then those and the plan's. */
    return claim_memory(claim, account, 2 * text_bytes + values * BYTES_PER_JSON_VALUE, is_urgent,
                        cancel_fd);
}

bool claim_grow(struct claim *claim, uint64_t bytes, uint64_t max_bytes)
{
    LOCKED(&claim->accounts->lock);
    struct pool *pool = claim->pools[0];
    uint64_t others = pool->taken - claim->bytes;
    if (others > 0 && others + bytes > max_bytes)
        return false;
    pool->taken = others + bytes;
    claim->bytes = bytes;
    return true;
}

void claim_shrink(struct claim *claim, uint64_t bytes)
{
    if (!claim->pools[0] || bytes >= claim->bytes)
        return;
    /* Or else each of malloc's arenas would stay as large as the largest job that it has seen. */
    if (claim->pools[1] && claim->bytes >= MIN_TRIMMED_BYTES)
        malloc_trim(0);
    LOCKED(&claim->accounts->lock);
    for (size_t i = 0; i < ARRAY_LENGTH(claim->pools) && claim->pools[i]; i++) {
        claim->pools[i]->taken -= claim->bytes - bytes;
        wake_first(claim->pools[i]);
    }
    claim->bytes = bytes;
}

void claim_release(struct claim *claim)
{
    claim_shrink(claim, 0);
    *claim = (struct claim){0};
}
