#include "vmm/arch/x86_64/device_tree.h"

#include "vmm/arch/fdt.h"
#include "vmm/arch/x86_64/layout.h"

#define IOAPIC_PHANDLE 1
#define IOAPIC_RISING_EDGE 0

static int add_cpus(void *tree, unsigned cpus)
{
    int failed = fdt_begin_node(tree, "cpus");
    failed |= fdt_property_u32(tree, "#address-cells", 1);
    failed |= fdt_property_u32(tree, "#size-cells", 0);
    for (unsigned i = 0; i < cpus; i++) {
        failed |= fdt_begin_node_at(tree, "cpu", i);
        failed |= fdt_property_string(tree, "device_type", "cpu");
        failed |= fdt_property_u32(tree, "reg", i);
        failed |= fdt_end_node(tree);
    }
    return failed | fdt_end_node(tree);
}

static int begin_controller(void *tree, const char *compatible, uint32_t address)
{
    int failed = fdt_begin_node_at(tree, "interrupt-controller", address);
    failed |= fdt_property_string(tree, "compatible", compatible);
    failed |= FDT_CELLS(tree, "reg", address, 0x1000);
    failed |= fdt_property(tree, "interrupt-controller", "", 0);
    return failed | fdt_property_u32(tree, "#interrupt-cells", 2);
}

static int add_interrupt_controllers(void *tree)
{
    /* Not "intel,virtual-wire-mode": Linux would mask the PIC, which has the serial port's line. */
    int failed = begin_controller(tree, "intel,ce4100-lapic", LAYOUT_LAPIC);
    failed |= fdt_end_node(tree);
    failed |= begin_controller(tree, "intel,ce4100-ioapic", LAYOUT_IOAPIC);
    failed |= fdt_property_u32(tree, "phandle", IOAPIC_PHANDLE);
    return failed | fdt_end_node(tree);
}

static int add_virtio(void *tree, unsigned index)
{
    uint32_t address = LAYOUT_VIRTIO + index * LAYOUT_VIRTIO_WINDOW;
    int failed = fdt_begin_node_at(tree, "virtio", address);
    failed |= fdt_property_string(tree, "compatible", "virtio,mmio");
    failed |= FDT_CELLS(tree, "reg", address, LAYOUT_VIRTIO_WINDOW);
    /* An irqfd is a pulse. */
    failed |= FDT_CELLS(tree, "interrupts", LAYOUT_VIRTIO_IRQ + index, IOAPIC_RISING_EDGE);
    return failed | fdt_end_node(tree);
}

int device_tree_build(void *tree, size_t capacity, unsigned cpus, unsigned virtio_count)
{
    int failed = fdt_begin_machine(tree, capacity, 1, IOAPIC_PHANDLE);
    failed |= add_cpus(tree, cpus);
    failed |= add_interrupt_controllers(tree);
    for (unsigned i = 0; i < virtio_count; i++)
        failed |= add_virtio(tree, i);
    return fdt_end_machine(tree, failed);
}
