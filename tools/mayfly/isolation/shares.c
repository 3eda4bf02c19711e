#include "mayfly/isolation/shares.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "mayfly/common/program.h"
#include "mayfly/sharing/config.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

/* For a boot too, on a busy host under emulation. */
#define MOUNT_NS (180 * NS_PER_SECOND)
#define ENDING_TIMEOUT_MS 2000

static int find_virtiofsd(struct path *path, const struct path *library, struct error *error)
{
    /* The archive of `make dist` has its own. */
    TRY(path_format(path, error, "%s/virtiofsd", library->text));
    if (access(path->text, X_OK) == 0)
        return 0;
    static const char *const places[] = {"/usr/libexec/virtiofsd", "/usr/lib/qemu/virtiofsd"};
    for (size_t i = 0; i < ARRAY_LENGTH(places); i++)
        if (access(places[i], X_OK) == 0)
            return path_format(path, error, "%s", places[i]);
    return program_find("virtiofsd", "virtiofsd, or on Debian 12 qemu-system-common", path, error);
}

int shares_open(struct shares *shares, struct file_link *link, struct error *error)
{
    int *fds = link->fds, ends[2];
    fds[FILE_LINK_MEMORY] = memfd_create("mayfly-file-queue", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    fds[FILE_LINK_KICK] = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    fds[FILE_LINK_CALL] = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fds[FILE_LINK_KICK] < 0 || fds[FILE_LINK_CALL] < 0 ||
        ftruncate(fds[FILE_LINK_MEMORY], sizeof(struct file_queue)) < 0 ||
        fcntl(fds[FILE_LINK_MEMORY], F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "cannot make the file server's queue");
    *shares = (struct shares){.is_open = true, .socket = ends[0], .far_end = ends[1]};
    if ((fds[FILE_LINK_LIFE] = fcntl(ends[0], F_DUPFD_CLOEXEC, 3)) < 0)
        return fail_errno(error, "cannot make the file server's queue");
    return 0;
}

int shares_serve(struct shares *shares, const struct sandbox_spec *spec,
                 const struct file_link *link, const char *cgroup, struct error *error)
{
    AUTO_CLOSE int far_end = take_fd(&shares->far_end);
    AUTO_FREE struct file_server_config *config = calloc(1, sizeof *config);
    if (!config)
        return fail(error, ENOMEM, "the host is out of memory");
    struct path program;
    TRY(path_format(&program, error, "%s/" FILE_SERVER_PROGRAM, spec->places->library.text));
    TRY(find_virtiofsd(&config->virtiofsd, &spec->places->library, error));
    TRY(path_format(&config->cgroup, error, "%s", cgroup));
    struct file_link passed = *link;
    config->serves_container = spec->container;
    if (spec->container)
        passed.fds[FILE_LINK_LIFE] = spec->container->view_fd;
    else
        TRY(shared_folders_read(&config->folders, spec->mounts, spec->user, error));
    int status =
        send_with_fds(shares->socket, config, sizeof *config, passed.fds,
                      FILE_LINK_LIFE + config->serves_container)
            ?: program_start_on_socket(program.text, far_end, PROGRAM_OWN_SESSION | PROGRAM_BARE,
                                       &shares->server);
    if (status < 0)
        return fail(error, -status, "cannot run %s: %s", program.text, strerror(-status));
    return 0;
}

void file_link_close(struct file_link *link)
{
    for (int part = 0; part < FILE_LINK_PARTS; part++)
        close_fd(&link->fds[part]);
}

int shares_mount(struct sandbox *sandbox, const struct sandbox_spec *spec, struct result *result)
{
    CLEANUP(link_close) struct link link = LINK_CLOSED;
    TRY(sandbox_open_link(sandbox, &link, spec->cancel_fd, MOUNT_NS, result));
    TRY(link_send_text(&link, FRAME_USER, spec->user));
    for (size_t i = 0; i < spec->mounts->count; i++) {
        const struct mount mount = mount_of(spec->mounts->items[i]);
        const struct frame_mount request = {(uint32_t)i, mount.is_writable};
        TRY(link_send_parts(&link, FRAME_MOUNT, &request, sizeof request, mount.guest.text,
                            strlen(mount.guest.text)));
        TRY(link_expect(&link, FRAME_DONE));
    }
    link_hang_up(&link);
    return 0;
}

int shares_check(const struct shares *shares, struct result *result)
{
    char words[256];
    ssize_t size = shares->server ? recv(shares->socket, words, sizeof words, MSG_DONTWAIT) : -1;
    if (size < 0)
        return 0;
    return result_fail(result, VERDICT_ERROR, "the file server failed: %.*s",
                       size ? (int)size : INT_MAX, size ? words : "it was killed");
}

void shares_close(struct shares *shares)
{
    if (shares->server) {
        /* The monitor has this socket too, so closing it would not be enough. */
        shutdown(shares->socket, SHUT_WR);
        if (poll(&(struct pollfd){.fd = shares->socket}, 1, ENDING_TIMEOUT_MS) <= 0)
            kill(shares->server, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(shares->server, NULL, 0));
    }
    if (shares->is_open) {
        close(shares->socket);
        close_fd(&shares->far_end);
    }
    *shares = (struct shares){0};
}
