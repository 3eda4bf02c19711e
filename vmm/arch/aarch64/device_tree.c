#include "vmm/arch/aarch64/device_tree.h"

#include "vmm/arch/fdt.h"
#include "vmm/devices/devices.h"

#define GIC_PHANDLE 1
#define SERIAL_CLOCK_HZ 1843200

/* The three cells of an interrupt. An irqfd is a pulse, and the timers hold their lines. */
#define SHARED_EDGE(number) 0, (number), 1
#define PRIVATE_LEVEL(number) 1, (number), 4

#define WIDE(value) (uint32_t)((uint64_t)(value) >> 32), (uint32_t)(value)

static int add_chosen(void *tree, const struct boot *boot, const char *cmdline)
{
    int failed = fdt_begin_node(tree, "chosen");
    failed |= fdt_property_string(tree, "bootargs", cmdline);
    if (boot->initrd_size > 0) {
        failed |= fdt_property_u64(tree, "linux,initrd-start", boot->initrd_address);
        failed |=
            fdt_property_u64(tree, "linux,initrd-end", boot->initrd_address + boot->initrd_size);
    }
    return failed | fdt_end_node(tree);
}

static int add_memory(void *tree, const struct memory *memory)
{
    const struct memory_region *low = &memory->regions[0], *high = &memory->regions[1];
    const uint32_t ranges[] = {WIDE(LAYOUT_USABLE_START), WIDE(low->size - LAYOUT_USABLE_START),
                               WIDE(high->guest_address), WIDE(high->size)};
    int failed = fdt_begin_node_at(tree, "memory", LAYOUT_USABLE_START);
    failed |= fdt_property_string(tree, "device_type", "memory");
    failed |= fdt_cells(tree, "reg", ranges, 4 * memory->region_count);
    return failed | fdt_end_node(tree);
}

static int add_cpus(void *tree, unsigned cpus)
{
    int failed = fdt_begin_node(tree, "cpus");
    failed |= fdt_property_u32(tree, "#address-cells", 1);
    failed |= fdt_property_u32(tree, "#size-cells", 0);
    for (unsigned i = 0; i < cpus; i++) {
        failed |= fdt_begin_node_at(tree, "cpu", processor_affinity(i));
        failed |= fdt_property_string(tree, "device_type", "cpu");
        failed |= fdt_property_string(tree, "compatible", "arm,armv8");
        failed |= fdt_property_string(tree, "enable-method", "psci");
        failed |= fdt_property_u32(tree, "reg", processor_affinity(i));
        failed |= fdt_end_node(tree);
    }
    failed |= fdt_end_node(tree);
    failed |= fdt_begin_node(tree, "psci");
    failed |= fdt_property_string(tree, "compatible", "arm,psci-0.2");
    failed |= fdt_property_string(tree, "method", "hvc");
    return failed | fdt_end_node(tree);
}

static int add_gic(void *tree, unsigned cpus)
{
    int failed = fdt_begin_node_at(tree, "interrupt-controller", LAYOUT_GIC_DISTRIBUTOR);
    failed |= fdt_property_string(tree, "compatible", "arm,gic-v3");
    failed |= FDT_CELLS(tree, "reg", WIDE(LAYOUT_GIC_DISTRIBUTOR), WIDE(LAYOUT_GIC_FRAME),
                        WIDE(LAYOUT_GIC_REDISTRIBUTORS), WIDE(2 * LAYOUT_GIC_FRAME * cpus));
    failed |= fdt_property(tree, "interrupt-controller", "", 0);
    failed |= fdt_property_u32(tree, "#interrupt-cells", 3);
    failed |= fdt_property_u32(tree, "phandle", GIC_PHANDLE);
    return failed | fdt_end_node(tree);
}

static int add_timer(void *tree)
{
    int failed = fdt_begin_node(tree, "timer");
    failed |= fdt_property_string(tree, "compatible", "arm,armv8-timer");
    /* Secure, physical, virtual and the hypervisor's, on the lines that KVM gives them. */
    failed |= FDT_CELLS(tree, "interrupts", PRIVATE_LEVEL(13), PRIVATE_LEVEL(14), PRIVATE_LEVEL(11),
                        PRIVATE_LEVEL(10));
    failed |= fdt_property(tree, "always-on", "", 0);
    return failed | fdt_end_node(tree);
}

static int add_serial(void *tree)
{
    int failed = fdt_begin_node_at(tree, "serial", LAYOUT_SERIAL);
    failed |= fdt_property_string(tree, "compatible", "ns16550a");
    failed |= FDT_CELLS(tree, "reg", WIDE(LAYOUT_SERIAL), WIDE(DEVICES_SERIAL_PORTS));
    failed |= FDT_CELLS(tree, "interrupts", SHARED_EDGE(LAYOUT_SERIAL_IRQ));
    failed |= fdt_property_u32(tree, "clock-frequency", SERIAL_CLOCK_HZ);
    return failed | fdt_end_node(tree);
}

static int add_virtio(void *tree, unsigned index)
{
    uint32_t address = LAYOUT_VIRTIO + index * LAYOUT_VIRTIO_WINDOW;
    int failed = fdt_begin_node_at(tree, "virtio", address);
    failed |= fdt_property_string(tree, "compatible", "virtio,mmio");
    failed |= FDT_CELLS(tree, "reg", WIDE(address), WIDE(LAYOUT_VIRTIO_WINDOW));
    failed |= FDT_CELLS(tree, "interrupts", SHARED_EDGE(LAYOUT_VIRTIO_IRQ + index));
    failed |= fdt_property(tree, "dma-coherent", "", 0);
    return failed | fdt_end_node(tree);
}

int device_tree_build(void *tree, size_t capacity, unsigned cpus, const struct memory *memory,
                      const struct boot *boot, const char *cmdline)
{
    int failed = fdt_begin_machine(tree, capacity, 2, GIC_PHANDLE);
    failed |= add_chosen(tree, boot, cmdline);
    failed |= add_memory(tree, memory);
    failed |= add_cpus(tree, cpus);
    failed |= add_gic(tree, cpus);
    failed |= add_timer(tree);
    failed |= add_serial(tree);
    for (unsigned i = 0; i < boot->virtio_count; i++)
        failed |= add_virtio(tree, i);
    return fdt_end_machine(tree, failed);
}
