#include "mayfly/image/bundle.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "mayfly/common/digest.h"
#include "mayfly/common/text.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

#define MAX_JSON_BYTES (4 * MIB)

static int open_file(const struct bundle *bundle, const char *path)
{
    struct path joined;
    struct error unused;
    struct stat status;
    TRY(path_format(&joined, &unused, "%s/%s", bundle->folder ?: bundle->within ?: ".", path));
    if (bundle->listing)
        return listing_open_file(bundle->listing, joined.text);
    AUTO_FREE char *real = realpath(joined.text, NULL);
    if (!real || stat(real, &status) < 0)
        return -errno;
    size_t length = strlen(bundle->folder);
    if (strncmp(real, bundle->folder, length) != 0 || real[length] != '/')
        return -EXDEV;
    if (!S_ISREG(status.st_mode))
        return -ENOENT;
    int fd = open(real, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

bool bundle_has(const struct bundle *bundle, const char *path)
{
    AUTO_CLOSE int fd = open_file(bundle, path);
    return fd != -ENOENT;
}

bool bundle_file_mentions(const struct bundle *bundle, const char *path, const char *text)
{
    char start[4096];
    AUTO_CLOSE int fd = open_file(bundle, path);
    ssize_t size = fd < 0 ? 0 : read(fd, start, sizeof start);
    return size > 0 && memmem(start, size, text, strlen(text));
}

int bundle_open(const struct bundle *bundle, const char *path, const char *digest,
                struct error *error)
{
    AUTO_CLOSE int fd = open_file(bundle, path);
    if (fd == -ENOENT)
        return fail(error, ENOENT, "%s is missing: save or copy the image again",
                    escaped(path).text);
    if (fd == -EXDEV)
        return fail(error, EXDEV, "%s leads outside the image's folder", escaped(path).text);
    if (fd < 0)
        return fail(error, -fd, "cannot read %s: %s", escaped(path).text, strerror(-fd));
    int status = digest ? digest_check_file(fd, digest, error) : 0;
    return status < 0 ? fail_within(error, status, "%s", escaped(path).text) : take_fd(&fd);
}

int bundle_read_json(const struct bundle *bundle, const char *path, const char *digest,
                     json_t **value, struct error *error)
{
    AUTO_CLOSE int fd = bundle_open(bundle, path, digest, error);
    TRY(fd);
    CLEANUP(bytes_free) struct bytes text = {0};
    int status = bytes_read(&text, fd, MAX_JSON_BYTES);
    if (status == -EFBIG)
        return fail(error, EFBIG, "%s passes the limit of %s", escaped(path).text,
                    format_size(MAX_JSON_BYTES).text);
    if (status < 0)
        return fail(error, -status, "cannot read %s: %s", escaped(path).text, strerror(-status));
    json_error_t why;
    *value = json_loadb(text.data ?: "", text.size, 0, &why);
    return *value ? 0 : fail(error, EBADMSG, "%s is not JSON: %s", escaped(path).text, why.text);
}
