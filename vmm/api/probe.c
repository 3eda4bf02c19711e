/* Finds out which layers of the jail this host grants, by taking a child through the same steps as
 * a monitor. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "vmm/api/cgroup.h"
#include "vmm/api/monitor.h"
#include "vmm/api/spawn.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"
#include "vmm/jail/isolation.h"

/* Shared with the child. */
struct dry_run {
    struct isolation_steps isolation;
    int seccomp_status;
    bool finished;
};

struct layer_list {
    struct jail_layer *layers;
    size_t capacity;
    size_t count;
};

static void add_layer(struct layer_list *list, const char *name, bool on, const char *reason)
{
    if (list->count == list->capacity)
        return;
    struct jail_layer *layer = &list->layers[list->count++];
    *layer = (struct jail_layer){.name = name, .on = on};
    snprintf(layer->reason, sizeof layer->reason, "%s", on ? "" : reason);
}

static void add_outcome(struct layer_list *list, const char *name, int status, const char *advice)
{
    struct error reason = {""};
    if (status == -ENOSPC)
        fail(&reason, ENOSPC,
             "out of namespaces, so no monitor can start: raise the limits in /proc/sys/user");
    else if (isolation_is_refusal(status))
        fail(&reason, -status, "the host refuses it (%s): %s", strerror(-status), advice);
    else if (status < 0)
        fail(&reason, -status, "%s; no monitor can start until that is mended", strerror(-status));
    add_layer(list, name, status == 0, reason.text);
}

static int try_isolation(struct spawn *spawn)
{
    struct dry_run *dry_run = spawn->context;
    isolation_enter(&dry_run->isolation, spawn->namespaces != 0);
    static const int kinds[ISOLATE_STEP_COUNT] = {
        [ISOLATE_NETWORK_NAMESPACE] = CLONE_NEWNET,
        [ISOLATE_IPC_NAMESPACE] = CLONE_NEWIPC,
        [ISOLATE_UTS_NAMESPACE] = CLONE_NEWUTS,
        [ISOLATE_CGROUP_NAMESPACE] = CLONE_NEWCGROUP,
    };
    for (enum isolation_step step = 0; spawn->namespaces && step < ISOLATE_STEP_COUNT; step++)
        if (kinds[step] & ~spawn->namespaces)
            dry_run->isolation.status[step] = -EPERM;
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow}, 0, 0) < 0)
        dry_run->seccomp_status = -errno;
    dry_run->finished = true;
    return EXIT_SUCCESS;
}

/* Gives the status of the PID namespace or, unless dry_run->finished, why there was no child. */
static int do_dry_run(struct dry_run *dry_run, int cgroup_fd)
{
    struct dry_run *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return -errno;
    struct spawn spawn = {
        .child = try_isolation, .context = shared, .copy_memory = true, .cgroup_fd = cgroup_fd};
    int status = spawn_start(&spawn);
    if (status == 0) {
        spawn_reap(spawn.pidfd);
        close(spawn.pidfd);
        status = shared->finished ? spawn.namespace_status : -ECHILD;
    }
    *dry_run = *shared;
    munmap(shared, sizeof *shared);
    return status;
}

static void probe_process(struct layer_list *list, int cgroup_fd)
{
    struct dry_run dry_run = {.finished = false};
    int status = do_dry_run(&dry_run, cgroup_fd);
    const char *namespaces =
        "allow it in /proc/sys/user, in AppArmor or in the container's profile";
    for (enum isolation_step step = 0; step < ISOLATE_STEP_COUNT; step++)
        add_outcome(list, isolation_step_name(step),
                    dry_run.finished ? dry_run.isolation.status[step] : status,
                    step == ISOLATE_IDENTITY ? "root cannot become another user here" : namespaces);
    add_outcome(list, "PID namespace", status, namespaces);
    add_outcome(list, "seccomp", dry_run.finished ? dry_run.seccomp_status : status,
                "no monitor can start on a kernel without seccomp filters");
}

size_t monitor_probe_jail(struct jail_layer *layers, size_t capacity)
{
    struct layer_list list = {layers, capacity, 0};
    struct monitor trial = {.cgroup_fd = -1};
    struct error reason = {""};
    CLEANUP(cgroup_parent_close) struct cgroup_parent parent;
    bool has_cgroup = cgroup_parent_open(&parent, &reason) == 0 &&
                      cgroup_create(&parent, &trial, GIB, 1, &reason) == 0;

    probe_process(&list, trial.cgroup_fd);
    add_layer(&list, "resource limits", true, "");
    add_layer(&list, "cgroup memory limit", has_cgroup, reason.text);
    add_layer(&list, "cgroup process limit", has_cgroup, reason.text);
    if (has_cgroup)
        fail(&reason, ENOTSUP, "the cpu controller is not enabled in %s", parent.path);
    add_layer(&list, "cgroup CPU limit", has_cgroup && parent.has_cpu, reason.text);

    if (has_cgroup)
        rmdir(trial.cgroup);
    close_fd(&trial.cgroup_fd);
    return list.count;
}
