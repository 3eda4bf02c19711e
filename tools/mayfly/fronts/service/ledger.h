/* What each tenant has stored, kept in memory so that no decision waits for the database or the
 * disk. Its lock is taken last, and never held across a call. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>
#include <time.h>

#include "mayfly/fronts/service/caller.h"

/* A tenant does one thing of each kind at a time. So however many requests it sends, another
 * tenant's waits behind only one of them for what they share. */
enum ledger_turn {
    TURN_WRITE, /* one transaction, inside any of the others */
    TURN_SUBMIT,
    TURN_ERASE,
    TURN_LIST,
    TURN_AUDIT,
    TURN_SNAPSHOT,
    TURN_COUNT_SNAPSHOTS,
    LEDGER_TURNS,
};

/* A request that waits for its tenant's quotas. Starts as all zeros. */
struct place_in_line {
    TAILQ_ENTRY(place_in_line) link;
    struct ledger *ledger;
    pthread_cond_t news;
    bool has_news;
};

/* It lasts as long as the daemon. */
struct ledger {
    char tenant[NAME_CAPACITY]; /* first, so that a name can be looked up as a ledger */
    pthread_mutex_t turns[LEDGER_TURNS];
    _Atomic int64_t job_bytes;
    _Atomic int64_t request_bytes; /* the part of that for jobs that are not done */
    _Atomic int64_t snapshot_bytes;
    _Atomic int64_t paused_bytes;
    _Atomic int64_t promised_bytes;    /* the most that its running jobs may yet store */
    struct timespec snapshots_changed; /* when they were counted, under that turn */

    struct ledgers *ledgers;
    struct ledger *next;
    TAILQ_HEAD(, place_in_line) line;
};

/* Starts as all zeros. */
struct ledgers {
    pthread_mutex_t lock;
    void *by_tenant; /* for tsearch */
    struct ledger *_Atomic newest;
};

/* Makes one if there is none. NULL if memory ran out. */
struct ledger *ledger_of(struct ledgers *ledgers, const char *tenant);
void ledgers_free(struct ledgers *ledgers);

/* Waits for the tenant's turn, which lasts until ledger_end_turn. With no memory for a ledger, it
 * goes out of turn. */
pthread_mutex_t *ledger_take_turn(struct ledgers *ledgers, const char *tenant,
                                  enum ledger_turn turn);
void ledger_end_turn(pthread_mutex_t **turn);

/* Until the end of the scope. */
#define IN_TURN(ledgers, tenant, turn) \
    CLEANUP(ledger_end_turn)           \
    __attribute__((unused)) pthread_mutex_t *turn_ = ledger_take_turn(ledgers, tenant, turn)

/* Tells the first in line, too. */
void ledger_add(struct ledgers *ledgers, const char *tenant, int64_t job_bytes,
                int64_t request_bytes);

void line_join(struct place_in_line *place, struct ledger *ledger);
bool line_is_first(struct place_in_line *place);

/* Returns when the ledger or the first in line has changed, and otherwise after a moment. */
void line_wait(struct place_in_line *place);
void line_leave(struct place_in_line *place);
