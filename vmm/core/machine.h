/* A whole machine: its RAM, VM, devices and vCPUs. There is no way to take one apart but to exit.
 */
#pragma once

#include "vmm/arch/vm.h"
#include "vmm/common/loop.h"
#include "vmm/common/options.h"
#include "vmm/core/ending.h"
#include "vmm/core/ram.h"
#include "vmm/core/resources.h"
#include "vmm/core/vcpu.h"

struct machine {
    struct loop loop;
    struct ending ending;
    struct ram ram;
    struct vm vm;
    struct devices *devices;
    int cow_disk;      /* its number, or -1 */
    int page_watch_fd; /* or -1 */
    struct vcpus vcpus;
    struct loop_timer halt_check;
    int64_t halt_check_ns; /* 0 until the guest first runs */
    bool is_stopped;       /* by machine_save */
};

/* Boots or restores, up to the guest's next instruction. `machine` must start as zeros. -EBADMSG
 * means that a snapshot cannot be used. */
int machine_build(struct machine *machine, const struct options *options,
                  const struct resources *resources, struct error *error);

/* Serves the machine, and returns when machine->ending has come. A guest that is `paused` runs
 * nothing until machine_wake. */
void machine_run(struct machine *machine, bool paused);

/* Does nothing to a guest that runs. For the loop's callbacks. */
void machine_wake(struct machine *machine);

/* Pauses the guest, writes a snapshot to an empty file, and lets the guest run on. A failure leaves
 * the file empty. If it `stops`, the guest then waits for machine_wake. For the loop's callbacks.
 */
int machine_save(struct machine *machine, int fd, bool stops, struct error *error);

/* Writes a list of the pages that the guest has touched since it was restored. */
int machine_list_pages(struct machine *machine, int fd, struct error *error);
