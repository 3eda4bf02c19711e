#include "guest/runners/python/script.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "vmm/base/cleanup.h"

/* A ZIP file ends with a record that begins so, and then a comment of up to 64 KiB. */
#define ZIP_END_MARK "PK\5\6"
#define ZIP_END_REACH (22 + 65535)

/* Compiled files have "\r\n" after a two-byte version. Source that happens to just starts afresh.
 */
static bool holds_source(int fd, const char *name)
{
    struct stat status;
    const char *extension = strrchr(name, '.');
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) ||
        (extension && strcmp(extension, ".pyc") == 0))
        return false;
    char head[4] = {0};
    size_t size = (size_t)MIN(status.st_size, ZIP_END_REACH);
    AUTO_FREE char *tail = malloc(size + 1);
    return tail && pread(fd, head, sizeof head, 0) >= 0 && memcmp(head + 2, "\r\n", 2) != 0 &&
           pread(fd, tail, size, status.st_size - (off_t)size) == (ssize_t)size &&
           !memmem(tail, size, ZIP_END_MARK, strlen(ZIP_END_MARK));
}

static char *make_absolute(const char *name)
{
    if (name[0] == '/')
        return strdup(name);
    char folder[PATH_MAX];
    char *path;
    return getcwd(folder, sizeof folder) && asprintf(&path, "%s/%s", folder, name) >= 0 ? path
                                                                                        : NULL;
}

static char *real_folder(const char *name)
{
    char path[PATH_MAX];
    if (!realpath(name, path))
        return NULL;
    size_t length = (size_t)(strrchr(path, '/') - path);
    return strndup(path, MAX(length, 1));
}

bool script_open(struct script *script, const char *name)
{
    AUTO_CLOSE int fd = open(name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || !holds_source(fd, name))
        return false;
    script->path = make_absolute(name);
    script->folder = real_folder(name);
    script->file = fdopen(take_fd(&fd), "rb");
    return script->path && script->folder && script->file;
}
