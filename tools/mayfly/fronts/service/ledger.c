#include "mayfly/fronts/service/ledger.h"

#include <search.h>
#include <stdio.h>
#include <string.h>

#include "mayfly/common/lock.h"
#include "vmm/base/io.h"

#define FIRST_WAIT_NS (100 * NS_PER_MS)
#define LATER_WAIT_NS NS_PER_SECOND

static int compare_names(const void *one, const void *other)
{
    return strcmp(one, other);
}

struct ledger *ledger_of(struct ledgers *ledgers, const char *tenant)
{
    LOCKED(&ledgers->lock);
    struct ledger **found = tfind(tenant, &ledgers->by_tenant, compare_names);
    if (found)
        return *found;
    AUTO_FREE struct ledger *ledger = malloc(sizeof *ledger);
    if (!ledger)
        return NULL;
    *ledger = (struct ledger){.ledgers = ledgers, .next = ledgers->newest};
    snprintf(ledger->tenant, sizeof ledger->tenant, "%s", tenant);
    TAILQ_INIT(&ledger->line);
    if (!tsearch(ledger, &ledgers->by_tenant, compare_names))
        return NULL;
    ledgers->newest = ledger;
    return TAKE(ledger);
}

void ledgers_free(struct ledgers *ledgers)
{
    tdestroy(TAKE(ledgers->by_tenant), free);
    ledgers->newest = NULL;
}

pthread_mutex_t *ledger_take_turn(struct ledgers *ledgers, const char *tenant,
                                  enum ledger_turn turn)
{
    struct ledger *ledger = ledger_of(ledgers, tenant);
    if (!ledger)
        return NULL;
    pthread_mutex_lock(&ledger->turns[turn]);
    return &ledger->turns[turn];
}

void ledger_end_turn(pthread_mutex_t **turn)
{
    if (*turn)
        pthread_mutex_unlock(*turn);
}

static void tell_first(struct ledger *ledger)
{
    struct place_in_line *first = TAILQ_FIRST(&ledger->line);
    if (!first)
        return;
    first->has_news = true;
    pthread_cond_signal(&first->news);
}

void ledger_add(struct ledgers *ledgers, const char *tenant, int64_t job_bytes,
                int64_t request_bytes)
{
    struct ledger *ledger = ledger_of(ledgers, tenant);
    if (!ledger)
        return;
    LOCKED(&ledgers->lock);
    ledger->job_bytes += job_bytes;
    ledger->request_bytes += request_bytes;
    tell_first(ledger);
}

void line_join(struct place_in_line *place, struct ledger *ledger)
{
    LOCKED(&ledger->ledgers->lock);
    place->ledger = ledger;
    TAILQ_INSERT_TAIL(&ledger->line, place, link);
}

bool line_is_first(struct place_in_line *place)
{
    LOCKED(&place->ledger->ledgers->lock);
    return TAILQ_FIRST(&place->ledger->line) == place;
}

void line_wait(struct place_in_line *place)
{
    int64_t end_ns = monotonic_ns() + (line_is_first(place) ? FIRST_WAIT_NS : LATER_WAIT_NS);
    const struct timespec end = {end_ns / NS_PER_SECOND, end_ns % NS_PER_SECOND};
    pthread_mutex_t *lock = &place->ledger->ledgers->lock;
    LOCKED(lock);
    while (!place->has_news &&
           pthread_cond_clockwait(&place->news, lock, CLOCK_MONOTONIC, &end) == 0)
        continue;
    place->has_news = false;
}

void line_leave(struct place_in_line *place)
{
    struct ledger *ledger = TAKE(place->ledger);
    if (!ledger)
        return;
    LOCKED(&ledger->ledgers->lock);
    TAILQ_REMOVE(&ledger->line, place, link);
    tell_first(ledger);
}
