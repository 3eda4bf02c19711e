/* The service's database: jobs, tokens and usage. docs/tenants.md describes its tables. */
#pragma once

#include <stdatomic.h>

#include "mayfly/common/places.h"
#include "mayfly/fronts/service/database.h"

#define SERVICE_FOLDER "service"
#define PAGE_BYTES "4096"

/* Starts as all zeros. Reading has its own connection, so that it never waits for the disk to sync.
 */
struct store {
    struct database writer;
    struct database reader;
    atomic_bool needs_scrub; /* something has been erased since database_scrub */
    atomic_bool is_failing;  /* the last job could not be written */
};

/* Creates the database, or brings it up to this release's schema. Several processes may. */
int store_open(struct store *store, const struct places *places, struct error *error);
void store_close(struct store *store);

/* Removes the last traces of what has been erased. If that fails, the next call tries again. */
void store_scrub(struct store *store);

/* Tries a write, and sets `is_failing` by it. */
void store_probe(struct store *store);
