/* The jobs that have been read and not started, in a lane for each tenant. Their texts wait on
 * disk, so a tenant is seen even behind a million lines of another's. The caller does the locking.
 */
#pragma once

#include "mayfly/common/spool.h"
#include "mayfly/run/fair_share.h"

struct queued_job {
    uint64_t line;
    uint64_t memory_bytes;
    uint64_t max_running; /* of its tenant's at once, by the policy */
    uint64_t text_size;
    uint64_t input_hash;
    uint64_t is_item; /* and not a line; this wide so that the struct has no padding to store */
};

struct backlog_lane {
    uint64_t tenant_hash;
    struct share share;
    uint64_t max_running;
    struct bytes offsets; /* in the spool, as uint64_t */
    size_t taken;         /* bytes of `offsets` */
};

/* Starts as all zeros. */
struct backlog {
    struct spool spool;
    uint64_t max_bytes;
    bool is_spoiled; /* an append failed, so the spool takes no more until it has been cleared */
    struct backlog_lane *lanes;
    size_t lane_count;
    uint64_t waiting;
    uint64_t turns;
};

/* It takes at most `max_bytes` of the disk, and less if little is free. */
int backlog_open(struct backlog *backlog, const struct places *places, uint64_t max_bytes,
                 struct error *error);

/* -EAGAIN if there is no room until the jobs that are waiting have been taken. */
int backlog_add(struct backlog *backlog, const char *tenant, const struct queued_job *job,
                const char *text);

/* Whose turn it is, or NULL if no job waits whose tenant may start another. */
struct backlog_lane *backlog_choose(struct backlog *backlog);

int backlog_peek(const struct backlog *backlog, const struct backlog_lane *lane,
                 struct queued_job *job);

/* Removes the job that backlog_peek gave, and copies out its `text_size` bytes. */
int backlog_take(struct backlog *backlog, struct backlog_lane *lane, const struct queued_job *job,
                 char *text);

void backlog_close(struct backlog *backlog);
