/* Users' snapshots: the folder snapshots/TENANT/NAME, which appears and goes whole. Every later
 * release must open what this one writes. docs/sandboxes.md describes the files. */
#pragma once

#include "mayfly/common/places.h"
#include "mayfly/isolation/frozen.h"
#include "mayfly/sandbox/setup.h"

#define SNAPSHOT_FOLDER "snapshots"
#define SNAPSHOT_MANIFEST_VERSION 1

/* A snapshot that is being written. */
struct snapshot_draft {
    const char *name;
    int tenant_fd;
    int folder_fd; /* locked, which keeps garbage collection away */
    int state_fd;  /* empty, for the caller to fill */
    char folder_name[24];
};

#define SNAPSHOT_NO_DRAFT \
    ((struct snapshot_draft){.tenant_fd = -1, .folder_fd = -1, .state_fd = -1})

/* -EEXIST if the tenant has a snapshot of that name, and -EINVAL if that is no name. */
int snapshot_begin(struct snapshot_draft *draft, const struct places *places, const char *tenant,
                   const char *name, struct error *error);
int snapshot_commit(struct snapshot_draft *draft, const char *sandbox, const struct setup *setup,
                    const struct frozen *frozen, struct error *error);

/* Removes a draft that was not committed. */
void snapshot_draft_close(struct snapshot_draft *draft);

/* Opens and checks every file. -ENOENT if the tenant has none of that name, and -EBADMSG for
 * damage. The caller frees `setup` and `frozen` either way. */
int snapshot_open(const struct places *places, const char *tenant, const char *name,
                  struct setup *setup, struct frozen *frozen, struct error *error);

/* Appends an object for each of the tenant's snapshots, by name. One whose manifest cannot be used
 * has a "problem". A NULL tenant is every tenant. */
int snapshot_list(const struct places *places, const char *tenant, json_t *array,
                  struct error *error);

/* The same object for one snapshot, which the caller releases. */
int snapshot_describe(const struct places *places, const char *tenant, const char *name,
                      json_t **object, struct error *error);

/* The disk that the tenant's snapshots take. It reads no manifest. */
uint64_t snapshot_total_bytes(const struct places *places, const char *tenant);

/* When one of them last came or went, or zeros. It is quick, however many there are. */
struct timespec snapshot_last_change(const struct places *places, const char *tenant);

/* Sandboxes that started from it run on. */
int snapshot_remove(const struct places *places, const char *tenant, const char *name,
                    struct error *error);

/* Removes what killed writers left, and returns how many drafts that was. */
unsigned snapshot_collect_garbage(const struct places *places);
