/* Whose images a command works on, and the records of its changes to them. */
#pragma once

#include "mayfly/common/setting.h"
#include "mayfly/image/store.h"

/* Starts as all zeros. */
struct image_owner {
    char *tenant;
    bool is_shared;
};

/* --tenant and --shared, which exclude each other. */
extern const struct setting image_owner_settings[];

/* What the store takes as its tenant. */
const char *owner_in_store(const struct image_owner *owner);

/* draft_publish, once the audit log has a record of `action`. */
int owner_publish(const struct image_owner *owner, struct image_draft *draft, const char *action,
                  const struct image *image, struct error *error);

int owner_remove(const struct image_owner *owner, const struct places *places, const char *name,
                 struct error *error);

void owner_free(struct image_owner *owner);
