/*
 * Lets guests have CMPXCHG16B, which the rig's own kernel is told not to use.
 *
 * KVM offers only the features that its own kernel uses, and x86-64-v2 programs need this one.
 * This module must load after kvm-amd, which fills the table.
 */
#include <asm/cpufeature.h>
#include <linux/module.h>

/* Its header is private to KVM. Features have the same numbers here as in the kernel. */
extern u32 kvm_cpu_caps[];

static int __init offer_cx16_init(void)
{
    kvm_cpu_caps[X86_FEATURE_CX16 / 32] |= BIT(X86_FEATURE_CX16 % 32);
    return 0;
}

module_init(offer_cx16_init);
MODULE_DESCRIPTION("Offers CMPXCHG16B to guests");
/* KVM offers its table only to modules that are compatible with its licence. */
MODULE_LICENSE("Dual MIT/GPL");
