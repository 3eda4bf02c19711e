#include "mayfly/sharing/filter.h"

#include <seccomp.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "vmm/base/cleanup.h"

#define FCHMODAT2 452 /* on every architecture, and newer than Debian 12's headers */

static int refuse_bits(scmp_filter_ctx filter, int call, unsigned argument, unsigned mask,
                       unsigned bits)
{
    return seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), call, 1,
                            SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, mask, bits));
}

static int answer_all(scmp_filter_ctx filter, const int *calls, size_t count, unsigned code)
{
    for (size_t i = 0; i < count; i++)
        TRY(seccomp_rule_add(filter, SCMP_ACT_ERRNO(code), calls[i], 0));
    return 0;
}

static int add_mode_rules(scmp_filter_ctx filter)
{
    /* Each call that takes a mode, and the place of that. */
    static const int modes[][2] = {
        {SCMP_SYS(chmod), 1}, {SCMP_SYS(fchmod), 1},  {SCMP_SYS(fchmodat), 2},
        {SCMP_SYS(creat), 1}, {SCMP_SYS(open), 2},    {SCMP_SYS(openat), 3},
        {SCMP_SYS(mknod), 1}, {SCMP_SYS(mknodat), 2},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(modes); i++) {
        TRY(refuse_bits(filter, modes[i][0], (unsigned)modes[i][1], S_ISUID, S_ISUID));
        TRY(refuse_bits(filter, modes[i][0], (unsigned)modes[i][1], S_ISGID, S_ISGID));
    }
    /* A whiteout is a device that anyone may make. */
    TRY(refuse_bits(filter, SCMP_SYS(mknod), 1, S_IFMT, S_IFCHR));
    TRY(refuse_bits(filter, SCMP_SYS(mknodat), 2, S_IFMT, S_IFCHR));
    TRY(refuse_bits(filter, SCMP_SYS(renameat2), 4, RENAME_WHITEOUT, RENAME_WHITEOUT));

    /* Ways round the rules above. */
    static const int absent[] = {FCHMODAT2, SCMP_SYS(openat2), SCMP_SYS(io_uring_setup)};
    return answer_all(filter, absent, ARRAY_LENGTH(absent), ENOSYS);
}

/* A job in a sandbox lacks the capability to set a file's, and virtiofsd has it. That also takes on
 * the ids of each guest process, and here is always to be the caller. */
static int add_server_rules(scmp_filter_ctx filter)
{
    static const int absent[] = {SCMP_SYS(setxattr), SCMP_SYS(lsetxattr), SCMP_SYS(fsetxattr)};
    static const int faked[] = {SCMP_SYS(setresuid), SCMP_SYS(setresgid), SCMP_SYS(setgroups)};
    return answer_all(filter, absent, ARRAY_LENGTH(absent), ENOTSUP)
               ?: answer_all(filter, faked, ARRAY_LENGTH(faked), 0);
}

/* Loads it, or writes it to `file` unless that is -1. */
static int emit(enum share_writer writer, int file, struct error *error)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int status = filter ? add_mode_rules(filter) : -ENOMEM;
    if (status == 0 && writer == WRITER_VIRTIOFSD)
        status = add_server_rules(filter);
    status = status ?: file < 0 ? seccomp_load(filter) : seccomp_export_bpf(filter, file);
    seccomp_release(filter);
    errno = -status;
    return status < 0 ? fail_errno(error, "cannot guard the shared folders with seccomp") : 0;
}

int share_filter_load(enum share_writer writer, struct error *error)
{
    return emit(writer, -1, error);
}

int share_filter_open(struct error *error)
{
    AUTO_CLOSE int file = memfd_create("filter", 0);
    if (file < 0)
        return fail_errno(error, "cannot guard the shared folders with seccomp");
    TRY(emit(WRITER_SANDBOX, file, error));
    lseek(file, 0, SEEK_SET);
    return take_fd(&file);
}
