/* What vmm/arch/arch.h takes from arm64: the guest's address map, and the state of a vCPU. */
#pragma once

#include "vmm/arch/aarch64/layout.h"

/* Upper bounds on what arch_save writes. */
#define ARCH_STATE_SIZE_SHARED 8192
#define ARCH_STATE_SIZE_PER_VCPU 16384

/* KVM_RUN fails so on each abort that KVM does not know, such as an atomic access to a device. */
#define ARCH_GUEST_CAN_CAUSE_EFAULT 1

struct processor {
    int gic_fd;
};

/* MPIDR's affinity fields, as KVM numbers its vCPUs. */
static inline unsigned processor_affinity(unsigned cpu)
{
    return cpu / 16 << 8 | cpu % 16;
}
