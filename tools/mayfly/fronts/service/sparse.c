#include "mayfly/fronts/service/sparse.h"

#include <endian.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

#define FREE_PAGE_COUNT_OFFSET 36

static bool is_blank(const void *page)
{
    static const char zeros[PAGE_BYTES];
    return memcmp(page, zeros, sizeof zeros) == 0;
}

static bool punch(int fd, off_t offset)
{
    return fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, PAGE_BYTES) == 0;
}

static ssize_t write_or_punch(int fd, const void *data, size_t size, off_t offset)
{
    struct stat file;
    if (size == PAGE_BYTES && offset % PAGE_BYTES == 0 && is_blank(data) && fstat(fd, &file) == 0 &&
        offset + PAGE_BYTES <= file.st_size && punch(fd, offset))
        return PAGE_BYTES;
    return pwrite(fd, data, size, offset);
}

void sparse_install(void)
{
    sqlite3_vfs *files = sqlite3_vfs_find(NULL);
    files->xSetSystemCall(files, "pwrite", (sqlite3_syscall_ptr)write_or_punch);
    files->xSetSystemCall(files, "pwrite64", (sqlite3_syscall_ptr)write_or_punch);
}

void sparse_catch_up(int database_fd)
{
    struct stat file;
    uint32_t free_pages;
    if (fstat(database_fd, &file) < 0 ||
        pread(database_fd, &free_pages, sizeof free_pages, FREE_PAGE_COUNT_OFFSET) <= 0)
        return;
    off_t holes = MAX(file.st_size - file.st_blocks * S_BLKSIZE, 0);
    if ((off_t)be32toh(free_pages) * PAGE_BYTES - holes < file.st_size / 16 + (off_t)MIB)
        return;
    char page[PAGE_BYTES];
    for (off_t at = 0; pread(database_fd, page, sizeof page, at) == PAGE_BYTES; at += PAGE_BYTES)
        if (is_blank(page) && !punch(database_fd, at))
            return;
}
