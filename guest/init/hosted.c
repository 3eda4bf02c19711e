#include "guest/init/hosted.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "guest/filter/filter.h"
#include "guest/init/loopback.h"
#include "guest/init/name_files.h"
#include "guest/init/owners.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

/* Enough to install packages and change users, and nothing that reaches the agent or the mounts. */
#define ROOT_CAPABILITIES                                                                \
    (1u << CAP_CHOWN | 1u << CAP_DAC_OVERRIDE | 1u << CAP_FOWNER | 1u << CAP_FSETID |    \
     1u << CAP_KILL | 1u << CAP_SETGID | 1u << CAP_SETUID | 1u << CAP_NET_BIND_SERVICE | \
     1u << CAP_SYS_CHROOT)

unsigned hosted_flags(int argc, char **argv)
{
    if (argc != 3 || strcmp(argv[1], HOSTED_ARGUMENT) != 0 || getpid() != 1)
        return 0;
    return (unsigned)strtoul(argv[2], NULL, 10) | HOSTED;
}

int hosted_open(struct guest_machine *machine, unsigned flags, struct error *error)
{
    AUTO_CLOSE int listener = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    AUTO_CLOSE int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (listener < 0 || nothing < 0 || fcntl(listener, F_SETFL, O_NONBLOCK) < 0 ||
        dup2(nothing, STDIN_FILENO) < 0 || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return fail_errno(error, "cannot take over the socket for streams");
    umask(0);
    owners_restore();
    unlink(HOSTED_AGENT);
    rmdir(HOSTED_AGENT_FOLDER);
    name_files_provide();
    loopback_add_own_addresses();
    *machine =
        (struct guest_machine){.hosted = flags, .listener = take_fd(&listener), .random = -1};
    return 0;
}

int hosted_accept(const struct guest_machine *machine)
{
    char byte;
    int stream;
    ssize_t size = receive_with_fds(machine->listener, &byte, sizeof byte, &stream, 1);
    if (size == -EAGAIN || (size > 0 && stream < 0))
        return -EAGAIN;
    return size > 0 ? stream : -ESHUTDOWN;
}

int hosted_fit_user(struct user *user, unsigned flags, struct error *error)
{
    if (flags & HOSTED_ONE_ID) {
        user->is_alias = true;
        user->alias_uid = user->uid;
        user->alias_gid = user->gid;
        user->uid = user->gid = 0;
    } else if (flags && MAX(user->uid, user->gid) >= HOSTED_ID_COUNT) {
        return fail(error, EINVAL, "this isolation level has no ids past %u: choose another --user",
                    HOSTED_ID_COUNT - 1);
    }
    return 0;
}

/* A user namespace in which the one id has the numbers that the job expects. */
static int take_alias(const struct user *user)
{
    if (prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) < 0 || unshare(CLONE_NEWUSER) < 0)
        return -errno;
    TRY(write_small_file(AT_FDCWD, "/proc/self/uid_map", "%u 0 1", user->alias_uid));
    return write_small_file(AT_FDCWD, "/proc/self/gid_map", "%u 0 1", user->alias_gid);
}

static int keep_only(uint32_t capabilities)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {
        {.effective = capabilities, .permitted = capabilities}};
    return syscall(SYS_capset, &header, sets) < 0 ? -errno : 0;
}

/* The kernel says where its capabilities end by refusing the next one. */
static int narrow_bounding_set(void)
{
    for (unsigned number = 0; number < 64; number++)
        if (!((uint64_t)ROOT_CAPABILITIES >> number & 1) &&
            prctl(PR_CAPBSET_DROP, number, 0, 0, 0) < 0)
            return errno == EINVAL ? 0 : -errno;
    return 0;
}

int hosted_confine(const struct user *user, unsigned flags)
{
    if (user->is_alias)
        TRY(take_alias(user));
    TRY(narrow_bounding_set());
    if (!user->is_alias)
        TRY(user_become(user));
    TRY(keep_only(getuid() == 0 ? ROOT_CAPABILITIES : 0));
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        ((flags & HOSTED_FILTER) && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &job_filter) < 0))
        return -errno;
    return 0;
}
