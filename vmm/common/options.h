/* The command line of mayfly-vmm. Every FILE is a path, or fd:N for an inherited descriptor.
 *
 *   --kernel FILE  --initrd FILE  --cmdline TEXT      to boot
 *   --restore FILE                                    to resume
 *   --memory SIZE  --cpus N                           must match the snapshot, if there is one
 *   --read-only-disk FILE                             disks are vda, vdb... in the order given
 *   --disk FILE
 *   --cow-disk FILE [--cow-base FILE]                 an empty file for the writes; the base is
 *                                                     needed to boot, and refused with --restore
 *   --cow-grants fd:N                                 see vmm/devices/disk.h
 *   --file-server fd:N                                N to N + 3: see vmm/api/file_queue.h
 *   --tap NAME | fd:N                                 see vmm/api/tap.h
 *   --console FILE | none                             default: standard output
 *   --vsock PATH | fd:N                               a listening socket for "CONNECT <port>\n"
 *   --control fd:N                                    see vmm/api/control.h
 *   --snapshot-to FILE                                written on SIGUSR1
 *   --page-list N                                     see vmm/core/page_list.h
 *   --watch-pages                                     allows CONTROL_LIST_PAGES
 *   --paused                                          until the owner's first request
 *   --kvm FILE                                        default: /dev/kvm
 *   --no-io-uring
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "vmm/base/error.h"
#include "vmm/base/units.h"

#define MAX_DISKS 8
#define MAX_PAGE_LISTS 16
#define MIN_MEMORY (32 * MIB)
#define DEFAULT_MEMORY (256 * MIB)
#define MAX_MEMORY (128 * GIB)

enum disk_mode {
    DISK_READ_ONLY,
    DISK_WRITABLE,
    DISK_COPY_ON_WRITE,
};

struct disk_option {
    enum disk_mode mode;
    const char *file;
    const char *base;
};

/* What was not given is NULL or 0. The strings are those of argv. */
struct options {
    const char *kernel;
    const char *initrd;
    const char *cmdline;
    const char *restore;
    uint64_t memory_bytes;
    unsigned cpus;
    struct disk_option disks[MAX_DISKS];
    size_t disk_count;
    const char *cow_grants;
    const char *file_server;
    const char *tap;
    const char *console;
    const char *vsock;
    const char *control;
    const char *snapshot_to;
    const char *kvm;
    unsigned page_list;
    bool no_io_uring;
    bool watch_pages;
    bool paused;
    bool help;
};

extern const char options_help[];

int options_parse(struct options *options, int argc, char **argv, struct error *error);
