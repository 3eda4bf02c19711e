/* Puts a kernel and its initial RAM disk into the guest's memory, which must be all zeros. */
#pragma once

#include "vmm/arch/arch.h"
#include "vmm/base/error.h"
#include "vmm/common/memory.h"

/* `initrd_fd` may be -1. Fills in the entry point and the RAM disk's place in `boot`. */
int kernel_load(const struct memory *memory, int kernel_fd, int initrd_fd, struct boot *boot,
                struct error *error);
