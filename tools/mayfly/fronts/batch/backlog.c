#include "mayfly/fronts/batch/backlog.h"

#include <sodium.h>
#include <string.h>
#include <sys/statvfs.h>

#include "vmm/base/cleanup.h"

/* Further tenants share lanes, so that a turn stays cheap to find. */
#define MAX_LANES 1024

/* The results may be going to the same disk. */
#define SHARE_OF_FREE_DISK 4

/* Each job in the spool costs 8 bytes of memory. */
#define MAX_WAITING (2 << 20)

int backlog_open(struct backlog *backlog, const struct places *places, uint64_t max_bytes,
                 struct error *error)
{
    AUTO_CLOSE int folder = places_open_state(places, SCRATCH_FOLDER, error);
    TRY(folder);
    struct statvfs disk;
    if (fstatvfs(folder, &disk) == 0)
        max_bytes = MIN(max_bytes, disk.f_bavail * disk.f_frsize / SHARE_OF_FREE_DISK);
    *backlog = (struct backlog){.spool.places = places, .max_bytes = max_bytes};
    backlog->lanes = calloc(MAX_LANES, sizeof *backlog->lanes);
    return backlog->lanes ? 0 : fail_errno(error, "cannot queue jobs");
}

static struct backlog_lane *find_lane(struct backlog *backlog, const char *tenant)
{
    static const unsigned char key[crypto_shorthash_KEYBYTES];
    uint64_t hash;
    crypto_shorthash((unsigned char *)&hash, (const unsigned char *)tenant, strlen(tenant), key);
    for (size_t i = 0; i < backlog->lane_count; i++)
        if (backlog->lanes[i].tenant_hash == hash)
            return &backlog->lanes[i];
    if (backlog->lane_count == MAX_LANES)
        return &backlog->lanes[hash % MAX_LANES];
    backlog->lanes[backlog->lane_count] =
        (struct backlog_lane){.tenant_hash = hash, .share = share_join(backlog->turns)};
    return &backlog->lanes[backlog->lane_count++];
}

int backlog_add(struct backlog *backlog, const char *tenant, const struct queued_job *job,
                const char *text)
{
    if (backlog->waiting == 0) {
        spool_clear(&backlog->spool);
        backlog->is_spoiled = false;
    } else if (backlog->is_spoiled || backlog->spool.size >= backlog->max_bytes ||
               backlog->waiting >= MAX_WAITING) {
        return -EAGAIN;
    }
    uint64_t offset = backlog->spool.size;
    int status = spool_append(&backlog->spool, job, sizeof *job)
                     ?: spool_append(&backlog->spool, text, job->text_size);
    backlog->is_spoiled = status < 0;
    if (status < 0)
        return backlog->waiting > 0 ? -EAGAIN : status;
    struct backlog_lane *lane = find_lane(backlog, tenant);
    lane->max_running = MIN(lane->max_running ?: UINT64_MAX, job->max_running);
    TRY(bytes_append(&lane->offsets, &offset, sizeof offset));
    backlog->waiting++;
    return 0;
}

struct backlog_lane *backlog_choose(struct backlog *backlog)
{
    struct backlog_lane *chosen = NULL;
    for (struct backlog_lane *lane = backlog->lanes; lane < backlog->lanes + backlog->lane_count;
         lane++)
        if (lane->offsets.size > 0 && lane->share.running < lane->max_running &&
            (!chosen || share_precedes(&lane->share, &chosen->share)))
            chosen = lane;
    return chosen;
}

static uint64_t first_offset(const struct backlog_lane *lane)
{
    uint64_t offset;
    memcpy(&offset, lane->offsets.data + lane->taken, sizeof offset);
    return offset;
}

int backlog_peek(const struct backlog *backlog, const struct backlog_lane *lane,
                 struct queued_job *job)
{
    return spool_read(&backlog->spool, first_offset(lane), job, sizeof *job);
}

int backlog_take(struct backlog *backlog, struct backlog_lane *lane, const struct queued_job *job,
                 char *text)
{
    TRY(spool_read(&backlog->spool, first_offset(lane) + sizeof *job, text, job->text_size));
    share_take_turn(&lane->share, &backlog->turns);
    lane->taken += sizeof(uint64_t);
    if (lane->taken == lane->offsets.size) {
        bytes_free(&lane->offsets);
        lane->taken = 0;
    }
    backlog->waiting--;
    return 0;
}

void backlog_close(struct backlog *backlog)
{
    for (size_t i = 0; i < backlog->lane_count; i++)
        bytes_free(&backlog->lanes[i].offsets);
    free(backlog->lanes);
    spool_clear(&backlog->spool);
    *backlog = (struct backlog){0};
}
