/* Everything that the command line names, as descriptors. The jailed monitor can open nothing. */
#pragma once

#include "vmm/api/file_queue.h"
#include "vmm/base/error.h"
#include "vmm/common/options.h"

enum resource {
    RESOURCE_KVM,
    RESOURCE_KERNEL,
    RESOURCE_INITRD,
    RESOURCE_RESTORE,
    RESOURCE_COW_BASE,
    RESOURCE_COW_GRANTS,
    RESOURCE_TAP,
    RESOURCE_CONSOLE,
    RESOURCE_VSOCK,
    RESOURCE_SNAPSHOT_TO,
    RESOURCE_PAGE_WATCH,
    RESOURCE_FIRST_FILE_LINK,
    RESOURCE_FIRST_DISK = RESOURCE_FIRST_FILE_LINK + FILE_LINK_PARTS,
    RESOURCE_COUNT = RESOURCE_FIRST_DISK + MAX_DISKS,
};

struct resources {
    int fds[RESOURCE_COUNT]; /* -1 where none was named */
};

int resources_open(struct resources *resources, const struct options *options, struct error *error);

/* The open descriptor that "fd:N" names, or a negative errno. */
int resources_inherited(const char *name, struct error *error);
