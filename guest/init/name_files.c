#include "guest/init/name_files.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"
#include "vmm/base/io.h"

#define MAX_HOSTS_FILE_BYTES (16 << 20)

static void provide_file(const char *path, const char *text)
{
    struct stat status;
    if (stat(path, &status) == 0 && (!S_ISREG(status.st_mode) || status.st_size > 0))
        return;
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    if (fd >= 0)
        write_all(fd, text, strlen(text));
}

void name_files_provide(void)
{
    mkdir("/etc", 0755);
    provide_file("/etc/hostname", HOST_NAME "\n");
    provide_file("/etc/hosts", "127.0.0.1\tlocalhost\n"
                               "127.0.1.1\t" HOST_NAME "\n"
                               "::1\tlocalhost ip6-localhost ip6-loopback\n");
}

int name_files_set_marked(const char *lines)
{
    /* A job that is root may have put anything there. */
    struct stat status;
    AUTO_CLOSE int fd = open("/etc/hosts", O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0 && (errno == ELOOP || errno == ENOENT)) {
        unlink("/etc/hosts");
        name_files_provide();
        fd = open("/etc/hosts", O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    }
    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    if (!S_ISREG(status.st_mode) || status.st_size > MAX_HOSTS_FILE_BYTES)
        return -EFBIG;
    AUTO_FREE char *old = calloc(1, (size_t)status.st_size + 1);
    if (!old)
        return -ENOMEM;
    TRY(read_exactly(fd, old, (size_t)status.st_size));

    size_t kept = 0;
    for (const char *line = old, *end; *line; line = end) {
        end = strchrnul(line, '\n');
        end += *end == '\n';
        size_t length = (size_t)(end - line);
        if (memmem(line, length, NAME_FILES_MARK, strlen(NAME_FILES_MARK)))
            continue;
        memmove(old + kept, line, length);
        kept += length;
    }
    if (lseek(fd, 0, SEEK_SET) < 0)
        return -errno;
    TRY(write_all(fd, lines, strlen(lines)));
    TRY(write_all(fd, old, kept));
    return ftruncate(fd, (off_t)(strlen(lines) + kept)) < 0 ? -errno : 0;
}
