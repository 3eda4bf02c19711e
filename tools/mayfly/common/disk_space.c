#include "mayfly/common/disk_space.h"

#include <sys/statvfs.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"
#include "vmm/base/units.h"

#define RESERVE_DIVISOR 20
#define MAX_RESERVE_BYTES (2 * GIB)
#define RESERVE_INODES 32

int disk_space_read(int fd, struct disk_space *space)
{
    struct statvfs disk;
    if (fstatvfs(fd, &disk) < 0)
        return -errno;
    /* A tmpfs with no limit says that it has no blocks. */
    uint64_t size = disk.f_blocks ? disk.f_blocks * disk.f_frsize : INT64_MAX / 2;
    uint64_t available = disk.f_blocks ? disk.f_bavail * disk.f_frsize : size;
    uint64_t reserve = MIN(size / RESERVE_DIVISOR, MAX_RESERVE_BYTES);
    if (disk.f_files > 0 && disk.f_favail < RESERVE_INODES)
        available = 0;
    *space = (struct disk_space){size, available, reserve, available - MIN(available, reserve)};
    return 0;
}

int disk_space_check(int fd, uint64_t bytes)
{
    struct disk_space space = {0};
    TRY(disk_space_read(fd, &space));
    return bytes > space.room ? -ENOSPC : 0;
}
