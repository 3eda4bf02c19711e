/* The device tree, which is all that the kernel is told of its machine. */
#pragma once

#include "vmm/arch/arch.h"

/* Returns the size of the tree, or -ENOSPC. */
int device_tree_build(void *tree, size_t capacity, unsigned cpus, const struct memory *memory,
                      const struct boot *boot, const char *cmdline);
