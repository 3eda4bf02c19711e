/* Where things are in an x86-64 guest. A snapshot freezes a kernel that has learnt these numbers,
 * so any change to what a running guest can see needs a new LAYOUT_VERSION. */
#pragma once

#include <elf.h>

#include "vmm/base/units.h"

#define LAYOUT_VERSION 1
#define LAYOUT_ELF_MACHINE EM_X86_64
#define LAYOUT_NAME "x86-64"

/* RAM starts at 0, and what does not fit below the hole goes on after it. */
#define LAYOUT_HOLE_START (3 * GIB)
#define LAYOUT_HOLE_END (4 * GIB)

/* Used only to boot. */
#define LAYOUT_GDT 0x1000
#define LAYOUT_BOOT_PARAMS 0x2000
#define LAYOUT_PAGE_TABLES 0x3000 /* six pages */
#define LAYOUT_CMDLINE 0x9000
#define LAYOUT_DEVICE_TREE 0xa000
#define LAYOUT_DEVICE_TREE_SIZE 0x4000
#define LAYOUT_BASE_MEMORY_END 0x9f000
#define LAYOUT_KERNEL_START MIB

/* In the hole. Virtio device N has the Nth window and the Nth interrupt. */
#define LAYOUT_VIRTIO 0xd0000000ULL
#define LAYOUT_VIRTIO_WINDOW 0x1000
#define LAYOUT_VIRTIO_IRQ 5
#define LAYOUT_IOAPIC 0xfec00000ULL
#define LAYOUT_LAPIC 0xfee00000ULL
#define LAYOUT_TSS 0xfffbd000ULL

#define LAYOUT_SERIAL_PORT 0x3f8
#define LAYOUT_SERIAL_IRQ 4
