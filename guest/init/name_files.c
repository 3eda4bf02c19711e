#include "guest/init/name_files.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"
#include "vmm/base/io.h"

#define MAX_HOSTS_FILE_BYTES (16 << 20)
#define READABLE (S_IRUSR | S_IRGRP | S_IROTH)

/* Nothing listens there, so a lookup fails at once. */
#define RESOLVER_SETTINGS "nameserver 127.0.0.1\n"

static const struct {
    const char *name;
    const char *line;
} own_names[] = {
    {"localhost", "127.0.0.1\tlocalhost\n"},
    {HOST_NAME, HOST_ADDRESS "\t" HOST_NAME "\n"},
    {"ip6-localhost", "::1\tlocalhost ip6-localhost ip6-loopback\n"},
};

/* The text of a regular file, or NULL with errno set. `status` is that of the file. */
static char *read_open_text(int fd, struct stat *status)
{
    if (fstat(fd, status) < 0)
        return NULL;
    if (!S_ISREG(status->st_mode) || status->st_size > MAX_HOSTS_FILE_BYTES) {
        errno = EFBIG;
        return NULL;
    }
    AUTO_FREE char *text = calloc(1, (size_t)status->st_size + 1);
    errno = text ? -read_exactly(fd, text, (size_t)status->st_size) : ENOMEM;
    return errno == 0 ? TAKE(text) : NULL;
}

static char *read_text(const char *path, struct stat *status)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    return fd < 0 ? NULL : read_open_text(fd, status);
}

static bool is_readable(const char *text, const struct stat *status)
{
    return text && (status->st_mode & READABLE) == READABLE;
}

/* Returns a new file in the place of whatever is at `path`, or -1. */
static int replace(const char *path)
{
    remove(path);
    return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
}

static void replace_with(const char *path, const char *text)
{
    AUTO_CLOSE int fd = replace(path);
    if (fd >= 0)
        write_all(fd, text, strlen(text));
}

/* Whether a line gives `name` an address on the IPv4 loopback, or if not `is_v4`, any address. */
static bool lists_name(const char *hosts, const char *name, bool is_v4)
{
    size_t length = strlen(name);
    for (const char *line = hosts; *line; line = strchrnul(line, '\n')) {
        line += strspn(line, " \t\r\n");
        const char *end = line + strcspn(line, "#\n");
        if (is_v4 && strncmp(line, "127.", 4) != 0)
            continue;
        for (const char *at = line; (at = memmem(at, (size_t)(end - at), name, length)); at++)
            if (at > line && strchr(" \t", at[-1]) && strchr(" \t\r\n#", at[length]))
                return true;
    }
    return false;
}

static void provide_hosts(void)
{
    struct stat status;
    AUTO_FREE char *old = read_text("/etc/hosts", &status);
    char missing[128] = "";
    char *end = missing;
    for (size_t i = 0; i < ARRAY_LENGTH(own_names); i++)
        if (!lists_name(old ?: "", own_names[i].name, own_names[i].line[0] != ':'))
            end = stpcpy(end, own_names[i].line);
    if (!missing[0] && is_readable(old, &status))
        return;
    AUTO_CLOSE int fd = replace("/etc/hosts");
    if (fd >= 0 && write_all(fd, missing, strlen(missing)) == 0 && old)
        write_all(fd, old, strlen(old));
}

static int provide_mount_table(void)
{
    struct stat status;
    if (lstat("/etc/mtab", &status) == 0 && S_ISLNK(status.st_mode))
        return 0;
    unlink("/etc/mtab");
    return symlink("/proc/self/mounts", "/etc/mtab");
}

void name_files_provide(void)
{
    struct stat status;
    mkdir("/etc", 0755);
    provide_hosts();
    AUTO_FREE char *name = read_text("/etc/hostname", &status);
    if (!is_readable(name, &status) || strcmp(name, HOST_NAME "\n") != 0)
        replace_with("/etc/hostname", HOST_NAME "\n");
    AUTO_FREE char *resolver = read_text("/etc/resolv.conf", &status);
    if (!is_readable(resolver, &status) || !resolver[0])
        replace_with("/etc/resolv.conf", RESOLVER_SETTINGS);
    provide_mount_table();
}

int name_files_set_marked(const char *lines)
{
    /* A job that is root may have put anything there. */
    AUTO_CLOSE int fd = open("/etc/hosts", O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0 && (errno == ELOOP || errno == ENOENT)) {
        unlink("/etc/hosts");
        provide_hosts();
        fd = open("/etc/hosts", O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    }
    struct stat status;
    AUTO_FREE char *old = fd < 0 ? NULL : read_open_text(fd, &status);
    if (!old)
        return -errno;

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
