/* What the core asks of an architecture. */
#pragma once

#include <linux/kvm.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "arch_machine.h"
#include "vmm/base/error.h"
#include "vmm/base/host.h"
#include "vmm/common/memory.h"
#include "vmm/common/state.h"

struct devices;
struct vm;

/* Sets up all that must exist before the vCPUs, such as the interrupt controllers. */
int arch_prepare_vm(struct vm *vm, struct error *error);

/* Sets up what needs the vCPUs, before anything else uses them. */
int arch_finish_vm(struct vm *vm, struct error *error);

#define KERNEL_DAMAGED "the kernel is cut short or damaged: copy or build it again"

/* Into the first region of RAM. Sets `end` to the first address after the kernel. */
int arch_load_kernel(const struct memory_region *low, int fd, uint64_t *entry, uint64_t *end,
                     struct error *error);

struct boot {
    uint64_t entry;
    uint64_t initrd_address;
    uint64_t initrd_size;
    const char *cmdline; /* the user's part, or NULL */
    bool has_console;
    unsigned virtio_count;
};

#define BOOT_CMDLINE_SIZE 2048

/* The architecture's own words, then the console's and the user's. */
int boot_write_cmdline(char line[static BOOT_CMDLINE_SIZE], const char *own,
                       const struct boot *boot, struct error *error);

/* Readies new vCPUs and memory to enter a kernel that is already loaded. */
int arch_boot(struct vm *vm, const struct memory *memory, const struct boot *boot,
              struct error *error);

/* The vCPUs, clock and interrupt controllers. The vCPUs must be paused to save, and new to restore.
 * Any failure to restore means that the state is damaged or does not suit this host. */
int arch_save(const struct vm *vm, struct state_writer *writer, struct error *error);
int arch_restore(struct vm *vm, struct state_reader *reader, struct error *error);

/* Serves an exit or an address that only this architecture has. False if it is not one. */
bool arch_serve_exit(struct kvm_run *run, struct devices *devices);

/* Whether a paused vCPU will never run again unless another wakes it. */
bool arch_vcpu_is_stopped(int vcpu_fd);
