/* One virtual machine for a sandbox: the files and the shape that it needs, and its monitor. */
#pragma once

#include "mayfly/isolation/isolation.h"
#include "mayfly/isolation/shares.h"
#include "vmm/api/monitor.h"

/* MAYFLY_VMM, MAYFLY_KERNEL and MAYFLY_INITRD can name others than the installed ones. */
struct machine_parts {
    struct path monitor;
    struct path kernel;
    struct path initrd; /* holds the agent */
};

/* Starts as all zeros. */
struct vm_instance {
    bool watches_pages, starts_paused; /* set before machine_start: see monitor_config */
    unsigned page_list;                /* and this */
    bool becomes_template;             /* and this */
    struct monitor monitor;
    struct shares shares;
    bool has_console; /* only one that booted has: it tells why a boot failed */
    int console_fd;
    bool resumes_users_snapshot;
    bool has_parts; /* a lasting one holds what it started with, which may be replaced meanwhile */
    struct frozen parts;
    int overlay_fd;        /* with the parts */
    uint64_t origin_bytes; /* what the snapshot that it started from takes on the disk */
};

int machine_find_parts(struct machine_parts *parts, const struct places *places,
                       struct error *error);

/* The size class that holds a job's memory limit, with room for the kernel and the agent. */
uint64_t machine_memory_bytes(const struct limits *limits);

/* The job's disk limit in whole blocks. Coarser classes would leave the limit to the guest,
 * where root can write to the whole device. */
uint64_t machine_disk_bytes(const struct limits *limits);

/* Resumes the snapshot in `snapshot_fd`, or boots if that is -1: with the disk of the spec's
 * `from`, else an empty one. */
int machine_start(struct vm_instance *machine, const struct sandbox_spec *spec, int snapshot_fd,
                  struct error *error);

/* Waits, but not for long, until the guest is idle. What it has yet to do when it is frozen, every
 * clone does again. */
void machine_settle(const struct vm_instance *machine);

/* The most that machine_freeze would write now, for a lasting machine. */
uint64_t machine_frozen_bytes(const struct vm_instance *machine);

int machine_freeze(struct vm_instance *machine, int fd, bool stops, struct frozen *frozen,
                   struct error *error);

/* Fails with why the machine, or just its agent, has stopped answering. */
int machine_explain_end(struct vm_instance *machine, struct result *result);

/* Stops the guest, and leaves the teardown to the reaper or, if `exiting`, to the kernel. */
void machine_destroy(struct vm_instance *machine, bool exiting);
