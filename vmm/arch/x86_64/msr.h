/* The model-specific registers that the monitor sets or saves. */
#pragma once

#include <linux/kvm.h>
#include <stdint.h>

#include "vmm/base/error.h"

#define MSR_MAX_COUNT 32
#define MSR_MISC_ENABLE 0x1a0
#define MSR_MISC_ENABLE_FAST_STRINGS 1

/* Laid out as a struct kvm_msrs. */
struct msrs {
    uint32_t count;
    uint32_t padding;
    struct kvm_msr_entry entries[MSR_MAX_COUNT];
};

/* Reads those that hold a guest's state on this host, in the order in which to write them back. */
int msrs_read(int vcpu_fd, struct msrs *msrs, struct error *error);

/* Call with the first vCPU's saved registers, before any are written. Fails if the guest believes
 * its processor to be safer than this one is. */
int msrs_prepare_restore(int vcpu_fd, const struct msrs *msrs, struct error *error);

/* Fails unless the vCPU then holds them all. A register that it lacks counts as holding zero. */
int msrs_write(int vcpu_fd, const struct msrs *msrs, struct error *error);
