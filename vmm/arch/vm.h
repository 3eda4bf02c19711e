/* The machine's objects in KVM. Like all else in a machine they last until the process exits, which
 * is the cheapest way to be rid of them. */
#pragma once

#include <stdint.h>

#include "vmm/api/monitor.h"
#include "vmm/arch/arch.h"
#include "vmm/base/error.h"
#include "vmm/common/memory.h"

struct vm {
    int kvm_fd;
    int fd;
    unsigned cpus;
    int vcpu_fds[MONITOR_MAX_CPUS];
    struct processor processor;
};

/* An ioctl whose failure is told by its name. Returns its result, or a negative errno. */
#define KVM_CALL(fd, request, argument, error) \
    kvm_call(fd, request, #request, (uintptr_t)(argument), error)
int kvm_call(int fd, unsigned long request, const char *name, uintptr_t argument,
             struct error *error);

/* Makes the VM with its memory, its interrupt controllers and its vCPUs. */
int vm_create(struct vm *vm, int kvm_fd, const struct memory *memory, unsigned cpus,
              struct error *error);

/* Lets the devices and the guest signal each other with no exit to this process. */
int vm_wire_devices(struct vm *vm, const struct devices *devices, struct error *error);
