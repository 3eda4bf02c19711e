/* mayfly-vmm: one process, one virtual machine. */
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "vmm/base/io.h"
#include "vmm/common/options.h"
#include "vmm/core/machine.h"
#include "vmm/core/owner.h"
#include "vmm/core/resources.h"
#include "vmm/jail/jail.h"

static int read_options(struct options *options, struct owner *owner, int argc, char **argv,
                        struct error *error)
{
    /* The owner should hear of a bad option too, so look for its socket in any case. */
    int status = options_parse(options, argc, argv, error);
    if (!options->control)
        return status;
    struct error ignored;
    owner->control_fd = resources_inherited(options->control, status < 0 ? &ignored : error);
    return status < 0 ? status : owner->control_fd;
}

static int run(struct machine *machine, struct owner *owner, const struct options *options,
               struct error *error)
{
    /* Acquire. */
    struct resources resources;
    TRY(resources_open(&resources, options, error));

    /* Confine. Kernels and snapshots are parsed with no privilege and no file system. */
    struct jail_config jail = {.keep_fds = resources.fds,
                               .keep_count = RESOURCE_COUNT,
                               .control_fd = owner->control_fd,
                               .memory_bytes = options->memory_bytes};
    TRY(jail_enter(&jail, error));
    TRY(machine_build(machine, options, &resources, error));
    TRY(owner_serve(owner, machine, resources.fds[RESOURCE_SNAPSHOT_TO], error));
    TRY(jail_filter_thread(JAIL_THREAD_MAIN, error));

    /* Run. */
    machine_run(machine, options->paused);
    return 0;
}

int main(int argc, char **argv)
{
    /* A closed pipe or a file at its limit is an error to report, not a reason to die. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    owner_hold_signals();

    struct options options;
    struct owner owner = {.control_fd = -1};
    struct machine machine = {0};
    struct error error;
    int status = read_options(&options, &owner, argc, argv, &error);
    if (status >= 0 && options.help)
        return write_all(STDOUT_FILENO, options_help, strlen(options_help)) < 0;
    if (status >= 0)
        status = run(&machine, &owner, &options, &error);

    /* _exit, because the vCPU threads still use this frame. */
    if (status >= 0)
        _exit(owner_report_end(&owner, machine.ending.end, machine.ending.cause.text));
    enum monitor_end end = status == -EBADMSG ? MONITOR_BAD_SNAPSHOT : MONITOR_HOST_FAILURE;
    _exit(owner_report_end(&owner, end, error.text));
}
