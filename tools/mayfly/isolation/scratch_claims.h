/* What each tenant's machines hold on the state folder's disk, counted before they write it.
 *
 * A tenant may take three quarters of the room that everything else leaves above the disk's
 * reserve. A claim is a lock on as many bytes of the tenant's empty file in claims/, so every
 * process sees it, it needs no room itself, and it ends with its holder. Failures are negative
 * errnos. */
#pragma once

#include <stdint.h>

#include "mayfly/common/places.h"

#define CLAIM_FOLDER "claims"

/* Starts as SCRATCH_NO_CLAIM. */
struct scratch_claim {
    int fd;
    int64_t start;
    uint64_t bytes;
};

#define SCRATCH_NO_CLAIM ((struct scratch_claim){.fd = -1})

/* Grows the claim to `bytes`, for writes that follow at once. -ENOSPC leaves it as it was. */
int scratch_claim_grow(struct scratch_claim *claim, const struct places *places, const char *tenant,
                       uint64_t bytes);

/* Starts a claim for bytes that are on the disk already. */
int scratch_claim_spent(struct scratch_claim *claim, const struct places *places,
                        const char *tenant, uint64_t bytes);

void scratch_claim_release(struct scratch_claim *claim);

/* For one file that takes a while to write. Until it has been, the disk still shows its room as
 * free, so it is also claimed where every tenant's next file sees it. */
struct file_claim {
    struct scratch_claim own, pending;
};

#define FILE_NO_CLAIM ((struct file_claim){SCRATCH_NO_CLAIM, SCRATCH_NO_CLAIM})

/* file_claim_release follows, whether or not this fails. */
int file_claim_take(struct file_claim *claim, const struct places *places, const char *tenant,
                    uint64_t bytes);
void file_claim_release(struct file_claim *claim);
