/* What every architecture's device tree has. libfdt's calls give 0 or a negative number, and one
 * that fails does no harm to the next. So do these, and callers gather the results with |=. */
#pragma once

#include <libfdt.h>

/* Adds a property of 32-bit cells. */
#define FDT_CELLS(tree, name, ...)                         \
    fdt_cells(tree, name, (const uint32_t[]){__VA_ARGS__}, \
              sizeof((const uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t))
int fdt_cells(void *tree, const char *name, const uint32_t *cells, size_t count);

int fdt_begin_node_at(void *tree, const char *name, uint32_t address);

/* Begins the tree, and its root node. `cells` is the size of an address, and of a size. */
int fdt_begin_machine(void *tree, size_t capacity, uint32_t cells, uint32_t interrupt_parent);

/* Returns the size of the tree, or -ENOSPC if that or an earlier call has `failed`. */
int fdt_end_machine(void *tree, int failed);
