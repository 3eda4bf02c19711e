/* What the fuzzers of the loaders take from an architecture's folder. */
#pragma once

#include "vmm/arch/vm.h"

#define SAMPLE_KERNEL_MAX 256

/* Writes a small kernel that loads, and returns its size. */
size_t sample_kernel(uint8_t kernel[SAMPLE_KERNEL_MAX]);

/* What creating a VM would have learnt. */
struct processor sample_processor(void);

/* What a KVM that takes whatever it is given answers. */
int sample_kvm_call(unsigned long request, void *argument);
