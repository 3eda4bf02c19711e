#include "vmm/arch/fdt.h"

#include <errno.h>
#include <stdio.h>

int fdt_cells(void *tree, const char *name, const uint32_t *cells, size_t count)
{
    void *value;
    int failed = fdt_property_placeholder(tree, name, (int)(count * sizeof *cells), &value);
    for (size_t i = 0; i < count && !failed; i++)
        fdt32_st((fdt32_t *)value + i, cells[i]);
    return failed;
}

int fdt_begin_node_at(void *tree, const char *name, uint32_t address)
{
    char full_name[48];
    snprintf(full_name, sizeof full_name, "%s@%x", name, address);
    return fdt_begin_node(tree, full_name);
}

int fdt_begin_machine(void *tree, size_t capacity, uint32_t cells, uint32_t interrupt_parent)
{
    int failed = fdt_create(tree, (int)capacity);
    failed |= fdt_finish_reservemap(tree);
    failed |= fdt_begin_node(tree, "");
    failed |= fdt_property_string(tree, "compatible", "mayfly,microvm");
    failed |= fdt_property_string(tree, "model", "Mayfly microVM");
    failed |= fdt_property_u32(tree, "#address-cells", cells);
    failed |= fdt_property_u32(tree, "#size-cells", cells);
    return failed | fdt_property_u32(tree, "interrupt-parent", interrupt_parent);
}

int fdt_end_machine(void *tree, int failed)
{
    failed |= fdt_end_node(tree);
    failed |= fdt_finish(tree);
    return failed ? -ENOSPC : (int)fdt_totalsize(tree);
}
