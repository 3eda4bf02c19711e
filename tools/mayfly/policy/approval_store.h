/* The files behind approval.h: ID.request with its state, ID.job with what would run, and
 * NAME.owner, which its process holds locked. Failures are negative errnos. */
#pragma once

#include "mayfly/policy/approval.h"

#define APPROVAL_FOLDER "approvals"
#define APPROVAL_FORMAT_VERSION 1

#define REQUEST_SUFFIX ".request"
#define JOB_SUFFIX ".job"
#define OWNER_SUFFIX ".owner"

struct approval_store {
    const struct places *places;
    int folder_fd;
    int lock_fd;
};

#define AUTO_STORE(name) \
    CLEANUP(approval_store_close) struct approval_store name = {.folder_fd = -1, .lock_fd = -1}

enum store_access {
    STORE_READ,   /* -ENOENT if nothing was ever held */
    STORE_CHANGE, /* the same, and keeps other changers out */
    STORE_CREATE, /* as STORE_CHANGE, but makes the folder */
    STORE_DRAFT,  /* makes the folder, and leaves the rest to approval_store_lock */
};

int approval_store_open(struct approval_store *store, const struct places *places,
                        enum store_access access, struct error *error);
int approval_store_lock(struct approval_store *store, struct error *error);
void approval_store_close(struct approval_store *store);

/* NULL if there is no such file, or it is damaged. `id` may be hostile. */
json_t *approval_store_read(const struct approval_store *store, const char *id, const char *suffix);

/* A reader sees the old content or the new. One that is `durable` outlasts a power cut. */
int approval_store_write(const struct approval_store *store, const char *id, const char *suffix,
                         const json_t *content, bool durable, struct error *error);

/* Writes ID.job, which may be large, and so comes before the lock. Nobody reads it until ID.request
 * is there. Returns a descriptor that keeps garbage collection away meanwhile. */
int approval_store_draft_job(const struct approval_store *store, const char *id, const json_t *job,
                             bool durable, struct error *error);
bool approval_store_is_drafting(const struct approval_store *store, const char *id);

int approval_store_remove(const struct approval_store *store, const char *id, struct error *error);

/* The id in a file's name, if that ends with `suffix`. */
bool approval_store_id_of(const char *name, const char *suffix, char *id, size_t capacity);

int approval_owner_open(struct approval_owner *owner, const struct approval_store *store,
                        struct error *error);
bool approval_owner_is_alive(const struct approval_store *store, const char *id);
