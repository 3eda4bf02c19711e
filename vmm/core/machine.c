#include "vmm/core/machine.h"

#include <string.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/core/kernel.h"
#include "vmm/core/page_watch.h"
#include "vmm/core/snapshot.h"
#include "vmm/devices/devices.h"

/* Most jobs are over before the first check, and an idle machine should seldom wake. */
#define FIRST_HALT_CHECK_NS (250 * NS_PER_MS)
#define MAX_HALT_CHECK_NS (4 * NS_PER_SECOND)

static void device_failed(void *context, enum device_failure failure, const char *cause)
{
    ending_declare(context,
                   failure == DEVICE_GUEST_FAULT ? MONITOR_GUEST_FAULT : MONITOR_HOST_FAILURE, "%s",
                   cause);
}

/* Adds the VM and its devices to the RAM. `base` is the copy-on-write disk's first content. */
static int assemble(struct machine *machine, const struct options *options, const int *fds,
                    unsigned cpus, int base_fd, struct packed_disk base, struct error *error)
{
    struct file_link file_server;
    memcpy(file_server.fds, &fds[RESOURCE_FIRST_FILE_LINK], sizeof file_server.fds);
    struct devices_config config = {
        .memory = &machine->ram.memory,
        .loop = &machine->loop,
        .on_failure = {.failed = device_failed, .context = &machine->ending},
        .disk_count = options->disk_count,
        .console_fd = fds[RESOURCE_CONSOLE],
        .vsock_listener_fd = fds[RESOURCE_VSOCK],
        .file_server = options->file_server ? &file_server : NULL,
        .tap_fd = options->tap ? &fds[RESOURCE_TAP] : NULL,
        .no_io_uring = options->no_io_uring,
    };
    for (size_t i = 0; i < options->disk_count; i++)
        config.disks[i] = (struct disk_config){
            .mode = options->disks[i].mode, .fd = fds[RESOURCE_FIRST_DISK + i], .base_fd = -1};
    if (machine->cow_disk >= 0) {
        config.disks[machine->cow_disk].base_fd = base_fd;
        config.disks[machine->cow_disk].packed = base;
        config.disks[machine->cow_disk].needs_grants = fds[RESOURCE_COW_GRANTS] >= 0;
        config.disks[machine->cow_disk].grants_fd = fds[RESOURCE_COW_GRANTS];
    }
    TRY(devices_create(&machine->devices, &config, error));
    TRY(vm_create(&machine->vm, fds[RESOURCE_KVM], &machine->ram.memory, cpus, error));
    return vm_wire_devices(&machine->vm, machine->devices, error);
}

static int find_base(int fd, struct packed_disk *base, struct error *error)
{
    if (fd < 0 || !snapshot_is_one(fd))
        return 0;
    struct snapshot snapshot;
    int status = snapshot_read_header(&snapshot, fd, error);
    if (status == 0 && snapshot.disk.size == 0)
        status = fail(error, EBADMSG, "its machine had no --cow-disk");
    if (status < 0)
        return fail_within(error, status, "cannot use the snapshot given as --cow-base");
    *base = snapshot.disk;
    return 0;
}

static int boot(struct machine *machine, const struct options *options, const int *fds,
                struct error *error)
{
    struct boot boot = {.cmdline = options->cmdline, .has_console = fds[RESOURCE_CONSOLE] >= 0};
    struct packed_disk base = {0};
    TRY(find_base(fds[RESOURCE_COW_BASE], &base, error));
    TRY(ram_create(&machine->ram, options->memory_bytes ?: DEFAULT_MEMORY, error));
    TRY(kernel_load(&machine->ram.memory, fds[RESOURCE_KERNEL], fds[RESOURCE_INITRD], &boot,
                    error));
    TRY(assemble(machine, options, fds, options->cpus ?: 1, fds[RESOURCE_COW_BASE], base, error));
    boot.virtio_count = (unsigned)devices_slot_count(machine->devices);
    return arch_boot(&machine->vm, &machine->ram.memory, &boot, error);
}

static int check_shape(const struct machine *machine, const struct options *options,
                       const struct snapshot *snapshot, struct error *error)
{
    if ((options->memory_bytes && options->memory_bytes != snapshot->memory_bytes) ||
        (options->cpus && options->cpus != snapshot->cpus))
        return fail(error, EBADMSG, "it needs --memory %s --cpus %u",
                    format_size(snapshot->memory_bytes).text, snapshot->cpus);
    if ((machine->cow_disk >= 0) != (snapshot->disk.size > 0))
        return fail(error, EBADMSG, "it needs %s --cow-disk", snapshot->disk.size ? "a" : "no");
    return 0;
}

/* The devices' state is saved first and restored last, so its size goes before it. */
static int restore_state(struct machine *machine, const uint8_t *state, size_t size,
                         struct error *error)
{
    struct state_reader reader = {.data = state, .size = size};
    uint32_t devices_size = state_get_u32(&reader);
    if (reader.failed || devices_size > size - reader.offset)
        return fail(error, EBADMSG, "its state is damaged");
    struct state_reader devices = {.data = state + reader.offset, .size = devices_size};
    reader.offset += devices_size;
    if (arch_restore(&machine->vm, &reader, error) < 0)
        return -EBADMSG;
    return devices_restore(machine->devices, &devices, error);
}

static int restore(struct machine *machine, const struct options *options, const int *fds,
                   struct error *error)
{
    int fd = fds[RESOURCE_RESTORE];
    struct snapshot snapshot;
    AUTO_FREE uint8_t *state = NULL;
    TRY(snapshot_read_header(&snapshot, fd, error));
    TRY(snapshot_read_state(&snapshot, fd, &state, error));
    TRY(check_shape(machine, options, &snapshot, error));
    /* Before there is a VM, which would have to hear of each mapping. */
    TRY(ram_restore(&machine->ram, snapshot.memory_bytes, fd, &snapshot.extents, error));
    struct page_list expected;
    expected.count = 0;
    if (options->watch_pages) {
        page_watch_begin(&machine->ram);
    } else {
        page_list_read(&expected, fd, snapshot.file_size, options->page_list,
                       snapshot.memory_bytes);
        page_list_size_pages(&expected, &machine->ram);
        page_list_copy_ahead(&expected, &machine->ram);
    }
    TRY(assemble(machine, options, fds, snapshot.cpus, fd, snapshot.disk, error));
    TRY(restore_state(machine, state, snapshot.state_size, error));
    /* Last, since restoring a vCPU drops its page tables. */
    page_list_map_ahead(&expected, &machine->ram, &machine->vm);
    return 0;
}

int machine_build(struct machine *machine, const struct options *options,
                  const struct resources *resources, struct error *error)
{
    machine->page_watch_fd = resources->fds[RESOURCE_PAGE_WATCH];
    machine->cow_disk = -1;
    for (size_t i = 0; i < options->disk_count; i++)
        if (options->disks[i].mode == DISK_COPY_ON_WRITE)
            machine->cow_disk = (int)i;
    TRY(loop_open(&machine->loop, error));
    TRY(ending_open(&machine->ending, &machine->loop, error));
    if (options->restore) {
        int status = restore(machine, options, resources->fds, error);
        if (status < 0)
            return fail_within(error, status, "cannot restore the snapshot");
    } else {
        TRY(boot(machine, options, resources->fds, error));
    }
    return vcpus_start(&machine->vcpus, &machine->vm, machine->devices, &machine->ending, error);
}

static void check_for_halt(void *context)
{
    struct machine *machine = context;
    if (!machine->is_stopped && vcpus_are_stopped(&machine->vcpus))
        ending_declare(&machine->ending, MONITOR_GUEST_HALTED, GUEST_HALTED_TEXT);
    machine->halt_check_ns = MIN(machine->halt_check_ns * 2, MAX_HALT_CHECK_NS);
    loop_arm(&machine->loop, &machine->halt_check, machine->halt_check_ns);
}

void machine_wake(struct machine *machine)
{
    if (machine->is_stopped || machine->halt_check_ns == 0)
        vcpus_resume(&machine->vcpus);
    machine->is_stopped = false;
    if (machine->halt_check_ns > 0)
        return;
    machine->halt_check = (struct loop_timer){.expired = check_for_halt, .context = machine};
    machine->halt_check_ns = FIRST_HALT_CHECK_NS;
    loop_arm(&machine->loop, &machine->halt_check, machine->halt_check_ns);
}

void machine_run(struct machine *machine, bool paused)
{
    /* A new vCPU counts as paused only once its thread is confined. */
    vcpus_pause(&machine->vcpus);
    if (ending_has_come(&machine->ending))
        return;
    if (!paused)
        machine_wake(machine);
    while (!ending_has_come(&machine->ending))
        loop_run_once(&machine->loop, -1);
    devices_flush_console(machine->devices);
}

static int save_state(struct machine *machine, struct state_writer *writer, struct error *error)
{
    /* The devices go first: finishing their work changes memory and raises interrupts. */
    uint8_t bytes[DEVICES_MAX_STATE_SIZE];
    struct state_writer devices = {.data = bytes, .capacity = sizeof bytes};
    devices_save(machine->devices, &devices);
    state_put_u32(writer, (uint32_t)devices.size);
    state_put_bytes(writer, bytes, devices.size);
    TRY(arch_save(&machine->vm, writer, error));
    if (devices.failed || writer->failed)
        return fail(error, EOVERFLOW, "the machine's state is larger than its place");
    if (ending_has_come(&machine->ending))
        return fail(error, ESHUTDOWN, "%s", machine->ending.cause.text);
    return 0;
}

static int save_paused(struct machine *machine, int fd, struct error *error)
{
    size_t capacity = SNAPSHOT_MAX_STATE_SIZE(machine->vm.cpus);
    AUTO_FREE uint8_t *bytes = malloc(capacity);
    if (!bytes)
        return fail_errno(error, "cannot hold the machine's state");
    struct state_writer state = {.data = bytes, .capacity = capacity};
    TRY(save_state(machine, &state, error));

    struct snapshot snapshot = {
        .cpus = machine->vm.cpus,
        .memory_bytes = machine->ram.size,
        .file_size = roundup(SNAPSHOT_HEADER_SIZE + state.size, MEMORY_PAGE_SIZE),
    };
    TRY(ram_save(&machine->ram, fd, &snapshot.file_size, &snapshot.extents, error));
    if (machine->cow_disk >= 0) {
        TRY(devices_pack_disk(machine->devices, (size_t)machine->cow_disk, fd, snapshot.file_size,
                              &snapshot.disk, error));
        snapshot.file_size = snapshot.disk.offset + snapshot.disk.size;
    }
    return snapshot_finish(&snapshot, fd, &state, error);
}

int machine_save(struct machine *machine, int fd, bool stops, struct error *error)
{
    /* Other machines may be running from a file that has content. */
    if (lseek(fd, 0, SEEK_END) != 0)
        return fail(error, EEXIST, "a snapshot needs an empty file, and this is not one");
    vcpus_pause(&machine->vcpus);
    int status = save_paused(machine, fd, error);
    machine->is_stopped = stops && status == 0;
    if (!machine->is_stopped)
        vcpus_resume(&machine->vcpus);
    if (status < 0 && ftruncate(fd, 0) < 0)
        return fail_within(error, status, "left an unfinished snapshot");
    return status;
}

int machine_list_pages(struct machine *machine, int fd, struct error *error)
{
    if (machine->page_watch_fd < 0)
        return fail(error, EINVAL, "the monitor was started without --watch-pages");
    struct page_list touched;
    TRY(page_watch_list(machine->page_watch_fd, &machine->ram, &touched, error));
    return page_list_write(&touched, fd, error);
}
