#include "mayfly/sandbox/frozen_files.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "mayfly/common/disk_space.h"
#include "vmm/base/error.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

const char *const frozen_part_names[FROZEN_PARTS] = {
    [FROZEN_STATE] = "machine",
    [FROZEN_IMAGE] = "image",
    [FROZEN_KERNEL] = "kernel",
    [FROZEN_AGENT] = "agent",
};

static int create(int folder, const char *name)
{
    int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 ? -errno : fd;
}

/* A link is not to be had across file systems, to another user's file, or to one that has gone. */
int frozen_link_or_copy(int source, int folder, const char *name)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", source);
    if (linkat(AT_FDCWD, path, folder, name, AT_SYMLINK_FOLLOW) == 0)
        return 0;
    struct stat status;
    TRY(fstat(source, &status) < 0 ? -errno : disk_space_check(folder, (uint64_t)status.st_size));
    AUTO_CLOSE int copy = create(folder, name);
    TRY(copy);
    off_t offset = 0;
    ssize_t copied;
    while ((copied = TEMP_FAILURE_RETRY(sendfile(copy, source, &offset, GIB))) > 0)
        continue;
    return copied < 0 ? -errno : 0;
}

int frozen_store_text(int folder, const char *name, const char *text)
{
    AUTO_CLOSE int fd = create(folder, name);
    TRY(fd);
    TRY(write_all(fd, text, strlen(text)));
    return fsync(fd) < 0 ? -errno : 0;
}
