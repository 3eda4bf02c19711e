#include "mayfly/isolation/microvm.h"

#include <fcntl.h>
#include <string.h>

#include "mayfly/agent/link.h"
#include "mayfly/agent/task.h"
#include "mayfly/common/files.h"
#include "mayfly/isolation/machine.h"
#include "mayfly/isolation/ready_clones.h"
#include "mayfly/isolation/scratch_claims.h"
#include "mayfly/isolation/scratch_disk.h"
#include "mayfly/isolation/template_cache.h"
#include "mayfly/isolation/working_set.h"
#include "mayfly/job/mount.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/host.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

/* For a boot and the imports of a large library, on a busy host under emulation. */
#define PREPARE_NS (300 * NS_PER_SECOND)
#define CLONE_JOB_NS (10 * NS_PER_SECOND)

struct microvm {
    struct vm_instance machine;
    const struct places *places;
    const char *sharing_tenant; /* whose share of the disk it keeps within, or NULL */
    bool is_clone;
    struct template_key template;
    struct clone_config *config; /* for the clones that are to be ready after this one, or NULL */
};

static int check_host(struct error *error)
{
    int status = monitor_check_host(error);
    if (status == -ENOTSUP)
        return fail(error, ENOTSUP,
                    "this host has no hardware virtualization (its CPU " NO_VIRTUALIZATION_SIGN
                    "): "
                    "use `--isolation gvisor`, or try a microVM with `mayfly --emulate run ...`");
    return status;
}

static int check_host_and_settings(struct error *error)
{
    TRY(template_check_settings(error));
    return check_host(error);
}

static int allocate(struct sandbox *sandbox, const struct sandbox_spec *spec, struct result *result)
{
    struct microvm *vm = calloc(1, sizeof *vm);
    if (!vm) {
        result_blame(result, VERDICT_ERROR, -ENOMEM);
        return -ENOMEM;
    }
    vm->places = spec->places;
    vm->sharing_tenant = spec->shares_disk ? spec->tenant : NULL;
    sandbox->state = vm;
    return 0;
}

static int boot_and_freeze(struct sandbox *sandbox, int fd, const struct sandbox_spec *spec,
                           struct result *result)
{
    TRY(allocate(sandbox, spec, result));
    struct vm_instance *machine = &((struct microvm *)sandbox->state)->machine;
    machine->becomes_template = true;
    TRY(result_blame(result, VERDICT_ERROR, machine_start(machine, spec, -1, &result->message)));

    CLEANUP(link_close) struct link link = LINK_CLOSED;
    if (spec->has_network) {
        TRY(working_set_open_network(sandbox, spec, &link, PREPARE_NS, result));
        link_hang_up(&link);
    }
    if (spec->container)
        TRY(working_set_touch(sandbox, spec, WORKING_SET_COMMAND, PREPARE_NS, result));
    TRY(sandbox_open_link(sandbox, &link, spec->cancel_fd, PREPARE_NS, result));
    CLEANUP(texts_free) struct texts env = {0};
    TRY(working_set_variables(spec, &env, result));
    struct task runner = {
        .argv = spec->image->preload,
        .env = env,
        .user = spec->user,
        .workdir = spec->image->workdir,
    };
    TRY(task_describe(&runner, &link));
    TRY(link_send_text(&link, FRAME_PREPARE, spec->image->runner ?: ""));
    TRY(link_expect(&link, FRAME_DONE));
    link_hang_up(&link);
    machine_settle(machine);
    return result_blame(result, VERDICT_ERROR,
                        monitor_snapshot(&machine->monitor, fd, false, &result->message));
}

static int record_working_set(struct sandbox *sandbox, int fd, const struct sandbox_spec *spec,
                              enum working_set kind, struct result *result)
{
    TRY(allocate(sandbox, spec, result));
    struct vm_instance *machine = &((struct microvm *)sandbox->state)->machine;
    struct path path;
    TRY(path_format(&path, &result->message, "/proc/self/fd/%d", fd));
    AUTO_CLOSE int read_only = open(path.text, O_RDONLY | O_CLOEXEC);
    if (read_only < 0)
        return -errno;
    machine->watches_pages = true;
    TRY(machine_start(machine, spec, read_only, &result->message));
    TRY(working_set_touch(sandbox, spec, kind, CLONE_JOB_NS, result));
    return monitor_list_pages(&machine->monitor, fd, &result->message);
}

/* Ends a machine that served the build, and bills its tenant, whether or not the build worked. */
static void end_build_step(struct sandbox *sandbox, const struct sandbox_spec *spec,
                           int64_t started_ns)
{
    const struct microvm *vm = sandbox->state;
    if (spec->meter && vm && vm->machine.monitor.pid > 0) {
        int64_t alive_ns = monotonic_ns() - started_ns;
        int64_t cpu_ns = monitor_cpu_ns(&vm->machine.monitor);
        spec->meter->alive_ns += alive_ns;
        spec->meter->cpu_ns += cpu_ns >= 0 ? cpu_ns : alive_ns * (int64_t)spec->limits.cpus;
    }
    sandbox_destroy(sandbox, false);
}

/* A template that lacks a list is slower, and as good otherwise. */
static bool add_page_list(int fd, const struct sandbox_spec *spec, enum working_set kind)
{
    struct sandbox sandbox = {.level = &microvm_isolation, .start = "warm"};
    CLEANUP(result_free) struct result unheeded = {0};
    int64_t started_ns = monotonic_ns();
    int status = record_working_set(&sandbox, fd, spec, kind, &unheeded);
    end_build_step(&sandbox, spec, started_ns);
    return status == 0;
}

static int build_template(int fd, const struct sandbox_spec *jobs_spec, struct result *result)
{
    /* A tenant that has used up its share of the disk can still start a job. */
    struct sandbox_spec own_spec = *jobs_spec, *spec = &own_spec;
    spec->shares_disk = false;
    struct sandbox sandbox = {.level = &microvm_isolation, .start = "cold"};
    int64_t started_ns = monotonic_ns();
    int status = boot_and_freeze(&sandbox, fd, spec, result);
    end_build_step(&sandbox, spec, started_ns);
    for (unsigned kind = 0; status == 0 && kind < working_set_count(spec->image); kind++)
        if (!add_page_list(fd, spec, kind))
            break;
    /* No job has run in this guest, so none is to blame. */
    if (status < 0 && result->verdict == VERDICT_CRASHED)
        result_fail(result, VERDICT_ERROR, "the guest did not start: %s", result->message.text);
    return status;
}

static int microvm_start(struct sandbox *sandbox, const struct sandbox_spec *spec,
                         struct result *result)
{
    struct error *error = &result->message;
    TRY(result_blame(result, VERDICT_ERROR, check_host_and_settings(error)));
    TRY(allocate(sandbox, spec, result));
    struct microvm *vm = sandbox->state;
    if (spec->from) {
        sandbox->start = spec->cold ? "cold" : "snapshot";
        int state = spec->cold ? -1 : spec->from->fds[FROZEN_STATE];
        return result_blame(result, VERDICT_ERROR, machine_start(&vm->machine, spec, state, error));
    }
    AUTO_CLOSE int template = -1;
    if (!spec->cold) {
        TRY(result_blame(result, VERDICT_ERROR, template_key_make(&vm->template, spec, error)));
        TRY(template = template_open(&vm->template, spec, build_template, result));
        vm->machine.page_list = working_set_choose(spec->image, sandbox);
        if (!spec_shares_files(spec))
            vm->config = clone_config_make(spec, template, vm->machine.page_list);
    }
    if (!vm->config || !ready_take(vm->config, &vm->machine))
        TRY(result_blame(result, VERDICT_ERROR,
                         machine_start(&vm->machine, spec, template, error)));
    if (vm->config)
        ready_look_ahead(vm->config, spec->jobs_waiting);
    vm->is_clone = !spec->cold;
    sandbox->start = spec->cold ? "cold" : "warm";
    return spec_has_mounts(spec) ? shares_mount(sandbox, spec, result) : 0;
}

static int microvm_connect(struct sandbox *sandbox, struct result *result)
{
    struct microvm *vm = sandbox->state;
    int fd = monitor_connect(&vm->machine.monitor, AGENT_PORT, &result->message);
    if (fd == -EPIPE || fd == -ECONNRESET)
        return machine_explain_end(&vm->machine, result);
    return result_blame(result, VERDICT_ERROR, fd);
}

static int64_t microvm_cpu_ns(const struct sandbox *sandbox)
{
    const struct microvm *vm = sandbox->state;
    return monitor_cpu_ns(&vm->machine.monitor);
}

static int microvm_explain_end(struct sandbox *sandbox, struct result *result)
{
    struct microvm *vm = sandbox->state;
    return machine_explain_end(&vm->machine, result);
}

static int claim_snapshot(const struct microvm *vm, struct file_claim *claim, struct error *error)
{
    uint64_t bytes = machine_frozen_bytes(&vm->machine);
    int status = file_claim_take(claim, vm->places, vm->sharing_tenant, bytes);
    if (status == -ENOSPC)
        return fail(error, EDQUOT,
                    "saving the sandbox takes up to %s, and there is no space left for that in the "
                    "tenant's share of the host's disk: remove sandboxes, snapshots or results",
                    format_size(roundup(bytes, MIB)).text);
    if (status < 0)
        return fail(error, -status, "cannot count the snapshot in %s/" CLAIM_FOLDER ": %s",
                    vm->places->state.text, strerror(-status));
    return 0;
}

static int microvm_freeze(struct sandbox *sandbox, int fd, bool stops, struct frozen *frozen,
                          struct result *result)
{
    struct microvm *vm = sandbox->state;
    if (vm->machine.shares.is_open)
        return result_fail(result, VERDICT_INVALID, MOUNTS_CANNOT_BE_SAVED);
    CLEANUP(file_claim_release) struct file_claim claim = FILE_NO_CLAIM;
    if (vm->sharing_tenant)
        TRY(result_blame(result, VERDICT_ERROR, claim_snapshot(vm, &claim, &result->message)));
    return result_blame(result, VERDICT_ERROR,
                        machine_freeze(&vm->machine, fd, stops, frozen, &result->message));
}

static int microvm_suspend(struct sandbox *sandbox, bool suspends)
{
    const struct microvm *vm = sandbox->state;
    return monitor_suspend(&vm->machine.monitor, suspends);
}

static bool microvm_forget_cache(struct sandbox *sandbox)
{
    struct microvm *vm = sandbox->state;
    clone_config_free(TAKE(vm->config));
    if (vm->is_clone)
        template_discard(&vm->template, vm->places);
    return vm->is_clone;
}

static void microvm_destroy(struct sandbox *sandbox, bool exiting)
{
    struct microvm *vm = sandbox->state;
    machine_destroy(&vm->machine, exiting);
    if (vm->config)
        ready_replace(vm->config);
    clone_config_free(vm->config);
    free(vm);
}

static bool diagnose_part(struct findings *findings, const char *name, const struct path *path)
{
    if (access(path->text, R_OK) == 0)
        return findings_add(findings, name, true, "%s", path->text);
    return findings_add(findings, name, false, "%s: %s; run `make`, or install Mayfly again",
                        path->text, strerror(errno));
}

static bool microvm_diagnose(const struct places *places, struct findings *findings)
{
    struct error error;
    bool works = check_host(&error) == 0;
    findings_add(findings, "kvm", works, "%s", works ? "hardware virtualization" : error.text);
    if (template_check_settings(&error) < 0)
        works = findings_add(findings, "template cache", false, "%s", error.text);

    struct machine_parts parts;
    if (machine_find_parts(&parts, places, &error) < 0)
        return findings_add(findings, "installation", false, "%s", error.text);
    works &= diagnose_part(findings, "monitor", &parts.monitor);
    works &= diagnose_part(findings, "kernel", &parts.kernel);
    works &= diagnose_part(findings, "agent", &parts.initrd);
    AUTO_CLOSE int disk = scratch_disk_make(MIB, &error);
    works &= findings_add(findings, "mke2fs", disk >= 0, "%s", disk >= 0 ? "built in" : error.text);

    struct jail_layer layers[MONITOR_JAIL_LAYERS];
    size_t count = monitor_probe_jail(layers, ARRAY_LENGTH(layers));
    for (size_t i = 0; i < count; i++) {
        struct path name;
        path_format(&name, &error, "jail: %s", layers[i].name);
        findings_add(findings, name.text, layers[i].on, "%s%s%s", layers[i].on ? "on" : "off",
                     layers[i].reason[0] ? ": " : "", layers[i].reason);
    }
    return works;
}

static unsigned microvm_collect_garbage(const struct places *places)
{
    struct error unused;
    AUTO_CLOSE int scratch = places_open_state(places, SCRATCH_FOLDER, &unused);
    return monitor_collect_garbage() + template_collect_garbage(places) +
           (scratch < 0 ? 0 : nameless_files_sweep(scratch));
}

const struct isolation microvm_isolation = {
    .name = "microvm",
    .idle_cpu_percent = 5,
    .needs_virtualization = true,
    .check_host = check_host_and_settings,
    .start = microvm_start,
    .connect = microvm_connect,
    .cpu_ns = microvm_cpu_ns,
    .explain_end = microvm_explain_end,
    .freeze = microvm_freeze,
    .suspend = microvm_suspend,
    .forget_cache = microvm_forget_cache,
    .destroy = microvm_destroy,
    .diagnose = microvm_diagnose,
    .collect_garbage = microvm_collect_garbage,
};
