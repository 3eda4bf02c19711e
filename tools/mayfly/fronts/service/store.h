/* The service's folder: a database of jobs, tokens and usage, and the large parts of jobs. */
#pragma once

#include "mayfly/common/places.h"
#include "mayfly/fronts/service/database.h"
#include "mayfly/fronts/service/ledger.h"

#define SERVICE_FOLDER "service"

/* Starts as all zeros. */
struct store {
    struct database writer;
    struct database reader; /* for single rows, which never wait for a sync or a list */
    struct database lister;
    struct ledgers ledgers;
    struct path path; /* of the database; empty until `folder_fd` is open */
    int folder_fd;
    bool has_indexes;
    atomic_bool log_is_in_memory; /* see spare_room.h; it changes while all three are held */
    atomic_bool needs_scrub;      /* something has been erased since database_scrub */
    atomic_bool is_failing;       /* the last job could not be written */
};

/* Creates the database, or brings it up to this release's schema. Several processes may. */
int store_open(struct store *store, const struct places *places, struct error *error);
void store_close(struct store *store);

/* Gives the status of `write`, which is repeated if it finds the disk full and room can be made. It
 * must fail whole, and the caller must hold no connection. */
#define WITH_ROOM(store, write)                                                                  \
    ({                                                                                           \
        int written_;                                                                            \
        for (int tries_ = 0; (written_ = (write)) == -ENOSPC && store_make_room(store, tries_);) \
            tries_++;                                                                            \
        written_;                                                                                \
    })

bool store_make_room(struct store *store, int tries);

/* The disk that is left for tenants, above the reserve and a small result. */
uint64_t store_room(struct store *store);

/* Removes the last traces of what has been erased. If that fails, the next call tries again. */
void store_scrub(struct store *store);

/* For the daemon, as it starts and then every second: scrubs, looks for damage, and makes up for
 * what a full disk has cost. */
void store_maintain(struct store *store);

/* Quick. Fails if the database is damaged, or was last found not to take writes. */
int store_check(struct store *store, struct error *error);
