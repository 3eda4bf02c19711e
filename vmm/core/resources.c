#include "vmm/core/resources.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "vmm/api/tap.h"
#include "vmm/arch/arch.h"
#include "vmm/base/cleanup.h"
#include "vmm/core/page_watch.h"

#define INHERITED_PREFIX "fd:"
#define LISTEN_BACKLOG 128

static bool is_inherited(const char *name)
{
    return strncmp(name, INHERITED_PREFIX, strlen(INHERITED_PREFIX)) == 0;
}

int resources_inherited(const char *name, struct error *error)
{
    uint64_t fd;
    if (!is_inherited(name) ||
        parse_count(name + strlen(INHERITED_PREFIX), 0, INT_MAX, &fd, error) < 0 ||
        fcntl((int)fd, F_GETFD) < 0)
        return fail(error, EBADF, "%s is not an open descriptor: let the monitor inherit it", name);
    return (int)fd;
}

static int open_file(int *fd, const char *flag, const char *name, int flags, struct error *error)
{
    if (!name)
        return 0;
    if (is_inherited(name))
        *fd = resources_inherited(name, error);
    else if ((*fd = open(name, flags | O_CLOEXEC | O_NOCTTY, 0600)) < 0)
        return fail_errno(error, "cannot open %s, given as %s", name, flag);
    return *fd;
}

/* For a file that the monitor fills, where any content would be someone's data. */
static int open_empty(int *fd, const char *flag, const char *name, struct error *error)
{
    if (!name)
        return 0;
    TRY(open_file(fd, flag, name, O_RDWR | O_CREAT, error));
    struct stat status;
    if (fstat(*fd, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size != 0)
        return fail(error, EEXIST, "%s %s is not an empty file: remove it, or name another", flag,
                    name);
    return 0;
}

static int open_kvm(int *fd, const char *name, struct error *error)
{
    if (!host_has_virtualization())
        return fail(error, ENOTSUP,
                    "this processor " NO_VIRTUALIZATION_SIGN ", so KVM cannot be used: turn on "
                    "hardware virtualization, or run under Mayfly's rig");
    TRY(check_page_size(error));
    if (is_inherited(name))
        TRY(*fd = resources_inherited(name, error));
    else if ((*fd = open(name, O_RDWR | O_CLOEXEC | O_NOCTTY)) < 0)
        return fail(error, errno, "cannot open %s: %s: %s", name, strerror(errno),
                    errno == EACCES ? "join the kvm group" : KVM_REMEDY);
    if (ioctl(*fd, KVM_GET_API_VERSION, 0) != KVM_API_VERSION)
        return fail(error, ENODEV,
                    "%s is not a KVM device (KVM_GET_API_VERSION failed): give --kvm /dev/kvm",
                    name);
    return 0;
}

/* A jailed monitor cannot remove its socket, so the next one does. */
static void remove_if_abandoned(const struct sockaddr_un *address)
{
    struct stat status;
    if (lstat(address->sun_path, &status) < 0 || !S_ISSOCK(status.st_mode))
        return;
    AUTO_CLOSE int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (probe >= 0 && connect(probe, (const struct sockaddr *)address, sizeof *address) < 0 &&
        errno == ECONNREFUSED)
        unlink(address->sun_path);
}

static int open_listener(int *fd, const char *name, struct error *error)
{
    if (!name)
        return 0;
    if (is_inherited(name))
        return *fd = resources_inherited(name, error);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (name[0] == '\0' || strlen(name) >= sizeof address.sun_path)
        return fail(error, ENAMETOOLONG, "--vsock takes a path of 1 to %zu bytes, or fd:N",
                    sizeof address.sun_path - 1);
    memcpy(address.sun_path, name, strlen(name));
    remove_if_abandoned(&address);
    *fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (*fd < 0 || bind(*fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(*fd, LISTEN_BACKLOG) < 0)
        return fail_errno(error, "cannot listen on %s, given as --vsock", name);
    return 0;
}

static int open_console(int *fd, const char *name, struct error *error)
{
    if (!name)
        return *fd = STDOUT_FILENO;
    if (strcmp(name, "none") == 0)
        return 0;
    return open_file(fd, "--console", name, O_WRONLY | O_CREAT | O_APPEND, error);
}

static int open_disk(int *fd, int *base_fd, const struct disk_option *disk, struct error *error)
{
    switch (disk->mode) {
    case DISK_READ_ONLY:
        return open_file(fd, "--read-only-disk", disk->file, O_RDONLY, error);
    case DISK_WRITABLE:
        return open_file(fd, "--disk", disk->file, O_RDWR, error);
    default:
        TRY(open_file(base_fd, "--cow-base", disk->base, O_RDONLY, error));
        return open_empty(fd, "--cow-disk", disk->file, error);
    }
}

static int open_file_link(int *fds, const char *name, struct error *error)
{
    int first = resources_inherited(name, error);
    TRY(first);
    for (int part = 0; part < FILE_LINK_PARTS; part++)
        if (fcntl(fds[part] = first + part, F_GETFD) < 0)
            return fail(error, EBADF, "--file-server %s needs %d descriptors in a row", name,
                        FILE_LINK_PARTS);
    return 0;
}

static int open_tap(int *fd, const char *name, struct error *error)
{
    TRY(*fd = is_inherited(name) ? resources_inherited(name, error) : tap_open(name, error));
    return tap_check(*fd, error);
}

/* Else a disk could take the number of a closed standard stream, and be printed to. */
static void plug_standard_streams(void)
{
    AUTO_CLOSE int fd = -1;
    do
        fd = open("/dev/null", O_RDWR);
    while (fd >= 0 && fd <= STDERR_FILENO);
}

int resources_open(struct resources *resources, const struct options *options, struct error *error)
{
    int *fds = resources->fds;
    for (size_t i = 0; i < RESOURCE_COUNT; i++)
        fds[i] = -1;
    if (options->file_server)
        TRY(open_file_link(&fds[RESOURCE_FIRST_FILE_LINK], options->file_server, error));
    plug_standard_streams();
    TRY(open_file(&fds[RESOURCE_KERNEL], "--kernel", options->kernel, O_RDONLY, error));
    TRY(open_file(&fds[RESOURCE_INITRD], "--initrd", options->initrd, O_RDONLY, error));
    TRY(open_file(&fds[RESOURCE_RESTORE], "--restore", options->restore, O_RDONLY, error));
    TRY(open_kvm(&fds[RESOURCE_KVM], options->kvm ? options->kvm : "/dev/kvm", error));
    for (size_t i = 0; i < options->disk_count; i++)
        TRY(open_disk(&fds[RESOURCE_FIRST_DISK + i], &fds[RESOURCE_COW_BASE], &options->disks[i],
                      error));
    if (options->cow_grants)
        TRY(fds[RESOURCE_COW_GRANTS] = resources_inherited(options->cow_grants, error));
    TRY(open_empty(&fds[RESOURCE_SNAPSHOT_TO], "--snapshot-to", options->snapshot_to, error));
    if (options->watch_pages)
        TRY(fds[RESOURCE_PAGE_WATCH] = page_watch_open(error));
    if (options->tap)
        TRY(open_tap(&fds[RESOURCE_TAP], options->tap, error));
    TRY(open_console(&fds[RESOURCE_CONSOLE], options->console, error));
    TRY(open_listener(&fds[RESOURCE_VSOCK], options->vsock, error));
    return 0;
}
