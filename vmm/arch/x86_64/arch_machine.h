/* What vmm/arch/arch.h takes from x86-64: the guest's address map, and the state of a vCPU. */
#pragma once

#include "vmm/arch/x86_64/layout.h"
#include "vmm/arch/x86_64/processor.h"

#define ARCH_GUEST_CAN_CAUSE_EFAULT 0
