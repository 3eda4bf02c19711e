/* Where things are in an arm64 guest. A snapshot freezes a kernel that has learnt these numbers,
 * so any change to what a running guest can see needs a new LAYOUT_VERSION. */
#pragma once

#include <elf.h>

#include "vmm/base/units.h"

#define LAYOUT_VERSION 1
#define LAYOUT_ELF_MACHINE EM_AARCH64
#define LAYOUT_NAME "arm64"

/* RAM starts at 0, and what does not fit below the hole goes on after it. */
#define LAYOUT_HOLE_START (3 * GIB)
#define LAYOUT_HOLE_END (4 * GIB)

/* KVM writes each vCPU's steal time here, below the RAM that the kernel is told of. */
#define LAYOUT_STEAL_TIME 0
#define LAYOUT_STEAL_TIME_SIZE 64
#define LAYOUT_USABLE_START (64 * KIB)

/* Used only to boot. */
#define LAYOUT_DEVICE_TREE LAYOUT_USABLE_START
#define LAYOUT_DEVICE_TREE_SIZE 0x4000
#define LAYOUT_KERNEL_START (2 * MIB)

/* In the hole. Virtio device N has the Nth window and the Nth interrupt. */
#define LAYOUT_SERIAL 0xc0000000ULL
#define LAYOUT_GIC_DISTRIBUTOR 0xc8000000ULL
#define LAYOUT_GIC_REDISTRIBUTORS 0xc8010000ULL
#define LAYOUT_GIC_FRAME (64 * KIB) /* the distributor has one, and each redistributor two */
#define LAYOUT_VIRTIO 0xd0000000ULL
#define LAYOUT_VIRTIO_WINDOW 0x1000

/* These count shared interrupts, which follow each vCPU's own 32. */
#define LAYOUT_SHARED_IRQS 32
#define LAYOUT_SERIAL_IRQ 4
#define LAYOUT_VIRTIO_IRQ 5
