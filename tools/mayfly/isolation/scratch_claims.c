#include "mayfly/isolation/scratch_claims.h"

#include <fcntl.h>
#include <sodium/randombytes.h>

#include "mayfly/common/disk_space.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

/* Each claim starts a region of its own, which is larger than any machine's files. */
#define REGION_BYTES (1024 * GIB)
#define REGIONS (1U << 22)

/* A tenant holds at most this many times the room that it leaves. */
#define HELD_PER_FREE 3

/* So that a job can always start and run, each machine may have this much while the disk has room,
 * and each tenant even when it has none. */
#define SMALL_BYTES (4 * MIB)

/* No tenant's name begins with a dot. */
#define PENDING_FILE ".pending"

static int set_lock(int fd, short type, int64_t start, uint64_t bytes)
{
    struct flock lock = {.l_type = type, .l_start = start, .l_len = (off_t)bytes};
    return fcntl(fd, F_OFD_SETLK, &lock) < 0 ? -errno : 0;
}

/* The bytes that other descriptors have locked in a range. The kernel names any one lock. */
static uint64_t sum_locks(int fd, int64_t start, int64_t end)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = start, .l_len = end - start};
    if (start >= end || fcntl(fd, F_OFD_GETLK, &lock) < 0 || lock.l_type == F_UNLCK)
        return 0;
    int64_t past = lock.l_len ? lock.l_start + lock.l_len : end;
    return (uint64_t)lock.l_len + sum_locks(fd, start, lock.l_start) + sum_locks(fd, past, end);
}

static uint64_t sum_others(const struct scratch_claim *claim)
{
    return sum_locks(claim->fd, 0, REGIONS * REGION_BYTES);
}

static int open_claim(struct scratch_claim *claim, const struct places *places, const char *name)
{
    AUTO_CLOSE int folder = places_open_state(places, CLAIM_FOLDER, &(struct error){0});
    TRY(folder);
    AUTO_CLOSE int fd = openat(folder, name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    int status;
    do {
        claim->start = (int64_t)(randombytes_uniform(REGIONS) * REGION_BYTES);
        status = set_lock(fd, F_WRLCK, claim->start, 1);
    } while (status == -EAGAIN);
    TRY(status);
    claim->fd = take_fd(&fd);
    claim->bytes = 1;
    return 0;
}

static int extend(struct scratch_claim *claim, const struct places *places, const char *name,
                  uint64_t bytes)
{
    if (bytes > REGION_BYTES)
        return -ENOSPC;
    if (claim->fd < 0)
        TRY(open_claim(claim, places, name));
    bytes = MAX(bytes, claim->bytes);
    TRY(set_lock(claim->fd, F_WRLCK, claim->start, bytes));
    claim->bytes = bytes;
    return 0;
}

/* Comes after the claim has grown, so that of two which race, at least one sees the other. */
static int check_share(const struct scratch_claim *claim, uint64_t unwritten)
{
    struct disk_space disk;
    TRY(disk_space_read(claim->fd, &disk));
    uint64_t left = disk.room - MIN(disk.room, unwritten), held = sum_others(claim) + claim->bytes;
    bool is_small = (left > 0 ? claim->bytes : held) <= SMALL_BYTES;
    return is_small || held / HELD_PER_FREE <= left ? 0 : -ENOSPC;
}

int scratch_claim_grow(struct scratch_claim *claim, const struct places *places, const char *tenant,
                       uint64_t bytes)
{
    uint64_t before = MAX(claim->bytes, 1);
    TRY(extend(claim, places, tenant, bytes));
    uint64_t more = claim->bytes - before;
    int status = more > 0 ? check_share(claim, more) : 0;
    if (status < 0 && set_lock(claim->fd, F_UNLCK, claim->start + (int64_t)before, more) == 0)
        claim->bytes = before;
    return status;
}

int scratch_claim_spent(struct scratch_claim *claim, const struct places *places,
                        const char *tenant, uint64_t bytes)
{
    return extend(claim, places, tenant, bytes);
}

void scratch_claim_release(struct scratch_claim *claim)
{
    close_fd(&claim->fd);
    claim->bytes = 0;
}

int file_claim_take(struct file_claim *claim, const struct places *places, const char *tenant,
                    uint64_t bytes)
{
    TRY(extend(&claim->own, places, tenant, bytes));
    TRY(extend(&claim->pending, places, PENDING_FILE, bytes));
    return check_share(&claim->own, bytes + sum_others(&claim->pending));
}

void file_claim_release(struct file_claim *claim)
{
    scratch_claim_release(&claim->own);
    scratch_claim_release(&claim->pending);
}
