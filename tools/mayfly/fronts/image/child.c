#include "mayfly/fronts/image/child.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define MAX_OUTPUT_BYTES (4 * MIB)

/* Returns only if it fails. */
static int become(const struct child_setup *setup, pid_t parent)
{
    if (prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || getppid() != parent)
        return -ESRCH;
    if (setup->cgroup)
        TRY(warden_cgroup_enter(setup->cgroup));
    if (dup2(setup->stdout_fd, STDOUT_FILENO) >= 0 && dup2(setup->stderr_fd, STDERR_FILENO) >= 0)
        execv(setup->argv[0], (char *const *)setup->argv);
    return -errno;
}

int child_start(const struct child_setup *setup, pid_t *pid, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot make a pipe");
    AUTO_CLOSE int reader = ends[0];
    pid_t parent = getpid();
    int status = (*pid = fork()) < 0 ? -errno : 0;
    if (*pid == 0) {
        status = become(setup, parent);
        write_all(ends[1], &status, sizeof status);
        _exit(1);
    }
    close(ends[1]);
    if (status == 0 && read_exactly(reader, &status, sizeof status) < 0)
        return 0;
    if (*pid > 0)
        waitpid(*pid, NULL, 0);
    return fail(error, -status, "cannot start %s: %s", setup->argv[0], strerror(-status));
}

int child_wait(pid_t pid, struct error *error)
{
    int ending;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &ending, 0)) < 0)
        return fail_errno(error, "cannot wait for process %d", pid);
    return ending;
}

int child_output_open(struct error *error)
{
    int fd = memfd_create("output", MFD_CLOEXEC);
    return fd < 0 ? fail_errno(error, "cannot make a file in memory") : fd;
}

int child_output_read(int fd, struct bytes *to, struct error *error)
{
    lseek(fd, 0, SEEK_SET);
    int status = bytes_read(to, fd, MAX_OUTPUT_BYTES);
    return status < 0 ? fail(error, -status, "cannot read a helper's output: %s", strerror(-status))
                      : 0;
}
