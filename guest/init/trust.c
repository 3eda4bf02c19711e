#include "guest/init/trust.h"

#include <string.h>

#include "guest/init/system_file.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

/* Where Debian, Fedora, openSUSE and Alpine keep their authorities in one file. */
static const char *const bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
};

static int write_file(const char *path, const struct frame *authority, const char *others)
{
    AUTO_CLOSE int fd = system_file_replace(path);
    if (fd < 0)
        return -errno;
    return write_all(fd, authority->payload, authority->size)
               ?: write_all(fd, others, strlen(others));
}

int trust_install(const struct frame *frame, struct error *error)
{
    AUTO_FREE char *others = NULL;
    for (size_t i = 0; i < ARRAY_LENGTH(bundles) && !others; i++)
        others = system_file_read(bundles[i]);
    int status = write_file(GUEST_AUTHORITY_FILE, frame, "")
                     ?: write_file(GUEST_TRUST_FILE, frame, others ?: "");
    status =
        status ?: system_file_write(GUEST_WGETRC_FILE, "ca_certificate = " GUEST_TRUST_FILE "\n");
    if (status < 0)
        return fail(error, -status, "cannot write the sandbox's " GUEST_TRUST_FILE ": %s",
                    strerror(-status));
    return 0;
}
