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

struct boot {
    uint64_t entry;
    uint64_t initrd_address;
    uint64_t initrd_size;
    const char *cmdline; /* the user's part, or NULL */
    bool has_console;
    unsigned virtio_count;
};

/* Readies new vCPUs and memory to enter a kernel that is already loaded. */
int arch_boot(struct vm *vm, const struct memory *memory, const struct boot *boot,
              struct error *error);

/* The vCPUs, clock and interrupt controllers. The vCPUs must be paused to save, and new to restore.
 * Any failure to restore means that the state is damaged or does not suit this host. */
int arch_save(const struct vm *vm, struct state_writer *writer, struct error *error);
int arch_restore(struct vm *vm, struct state_reader *reader, struct error *error);

/* Serves an exit that only this architecture has. False if it is not one. */
bool arch_serve_exit(struct kvm_run *run, struct devices *devices);

/* Whether a paused vCPU will never run again unless another wakes it. */
bool arch_vcpu_is_stopped(int vcpu_fd);
