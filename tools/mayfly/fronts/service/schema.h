/* The tables of the service's database, which docs/tenants.md describes. */
#pragma once

#include "mayfly/fronts/service/database.h"

/* Brings a new or an older database up to this release's schema. */
int schema_migrate(struct database *database, struct error *error);

/* Those that only make queries quick. They take room, so they may have to wait for it. */
int schema_add_indexes(struct database *database, struct error *error);

/* Reads from the file the pages that most requests need. Its cost does not grow with the file. */
int schema_probe_reading(struct database *database, struct error *error);

/* Writes what changes nothing. */
int schema_probe_writing(struct database *database, struct error *error);
