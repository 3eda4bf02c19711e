/* The owner's side of one mayfly-vmm process: start it jailed, reach its guest, end it.
 *
 * This is all that `mayfly` knows of the monitor. It is safe in a program with several threads, as
 * long as each `struct monitor` is used by one at a time. A monitor may have been taken over by its
 * guest, so no call trusts what it sends or waits for it without a bound. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "vmm/api/file_queue.h"
#include "vmm/base/error.h"

#define MONITOR_MAX_CPUS 32

/* The caller opens every file, and may close them once monitor_start returns. -1 means none. */
struct monitor_config {
    const char *program; /* the path of mayfly-vmm */
    uint64_t memory_bytes;
    unsigned cpus;
    int kernel_fd; /* to boot: kernel, initrd and cmdline */
    int initrd_fd;
    const char *cmdline;
    int restore_fd;          /* to resume: a snapshot of a machine of the same shape */
    int image_fd;            /* /dev/vda, read-only */
    int scratch_base_fd;     /* at boot, the first content of /dev/vdb: a raw disk, or a snapshot */
    int scratch_overlay_fd;  /* an empty file that takes the writes to /dev/vdb */
    int scratch_grants_fd;   /* a socket on which it asks before that file grows */
    uint64_t max_file_bytes; /* no file that it writes can be longer. 0 is no limit */
    int console_fd;          /* receives the serial port's output */
    const struct file_link *file_server; /* or NULL */
    const int *tap_fd;                   /* for a network card, or NULL */
    bool no_io_uring;                    /* use pread and pwrite even where io_uring works */
    unsigned page_list;                  /* which of the snapshot's to map ahead */
    bool watch_pages;                    /* for monitor_list_pages */
    bool paused;                         /* the guest runs nothing until monitor_connect */
    bool may_share_namespaces;           /* see struct spawn */
};

/* Whichever process holds these descriptors is the owner. */
struct monitor {
    pid_t pid;      /* 0 before monitor_start and after monitor_destroy, which then does nothing */
    int control_fd; /* becomes readable when the machine has ended; closing it ends the monitor */
    int pidfd;
    int cgroup_fd;    /* locked, which tells monitor_collect_garbage that the owner lives */
    char cgroup[256]; /* its folder, or empty where the host has none to give */
};

enum monitor_end {
    MONITOR_GUEST_RESET,  /* reboot, panic or triple fault */
    MONITOR_GUEST_HALTED, /* power-off, or every vCPU halted with interrupts off */
    MONITOR_GUEST_FAULT,  /* the guest broke a device, or did what KVM cannot run */
    MONITOR_BAD_SNAPSHOT, /* restore_fd is damaged, or not for this monitor or CPU */
    MONITOR_HOST_FAILURE, /* a bad kernel file, no KVM, a full disk, a killed monitor... */
};

/* Checks, without starting a guest, that the CPU can run guests (else -ENOTSUP), that its pages
 * have the guest's size, and that this user can open /dev/kvm. */
int monitor_check_host(struct error *error);

/* Returns as soon as the process exists. A later failure to set up is told by monitor_ending. */
int monitor_start(struct monitor *monitor, const struct monitor_config *config,
                  struct error *error);

/* Returns a Unix stream socket that is joined to a vsock port of the guest, without waiting. It can
 * be written at once, even while the guest boots: the monitor keeps asking until the guest's first
 * listener accepts. After that, a refusal or a reset shows as the end of the stream. */
int monitor_connect(struct monitor *monitor, uint32_t port, struct error *error);

/* Pauses the machine, writes its state, its memory and the whole content of its scratch disk to
 * the empty file `fd`, and lets it run on, or if it `stops` only from the next request on. The
 * caller syncs and names the file. */
int monitor_snapshot(struct monitor *monitor, int fd, bool stops, struct error *error);

/* Lists the pages that a restored guest has touched, and adds the list, after any others, to
 * `snapshot_fd`, the file that it was restored from. Later machines then map those pages ahead. */
int monitor_list_pages(struct monitor *monitor, int snapshot_fd, struct error *error);

/* Waits up to `timeout_ms` for the machine to end. If it has, fills `end` and a one-line `cause`,
 * which the caller must escape before showing it. */
bool monitor_ending(struct monitor *monitor, int timeout_ms, enum monitor_end *end,
                    struct error *cause);

/* The processor time that the monitor and its guest have used, or a negative errno. */
int64_t monitor_cpu_ns(const struct monitor *monitor);

/* The host's memory that the monitor and its guest hold now, or UINT64_MAX if that is unknown. */
uint64_t monitor_memory_bytes(const struct monitor *monitor);

/* Stops every thread of the monitor, and so its guest, or lets them go on. Neither has a say. */
int monitor_suspend(const struct monitor *monitor, bool suspends);

/* Does not wait. monitor_destroy must still follow. */
void monitor_kill(const struct monitor *monitor);

/* Kills the monitor, and closes all but `pidfd`, which becomes readable when the kernel has taken
 * the machine apart. The guest does not run until then: the signal interrupts every thread, and
 * none returns to the guest or to user space. False if the signal could not be sent.
 * monitor_destroy must still follow. */
bool monitor_stop(struct monitor *monitor);

/* Kills the monitor, and releases all that monitor_start took. */
void monitor_destroy(struct monitor *monitor);

/* For an owner that is about to exit: kills the monitor without waiting for the kernel to take the
 * machine apart. Its cgroup is left for the next monitor_start or monitor_collect_garbage. */
void monitor_abandon(struct monitor *monitor);

/* Removes the cgroups that owners left behind, with any process in them, and returns how many.
 * monitor_start does a quicker pass of its own, so a run need not call this. */
unsigned monitor_collect_garbage(void);

struct jail_layer {
    const char *name;
    bool on;
    char reason[200];
};

#define MONITOR_JAIL_LAYERS 16

/* Says which layers of the jail a monitor started by this process would get, by trying them in a
 * child. Returns how many it filled, which is at most MONITOR_JAIL_LAYERS. */
size_t monitor_probe_jail(struct jail_layer *layers, size_t capacity);
