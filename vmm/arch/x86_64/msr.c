#include "vmm/arch/x86_64/msr.h"

#include <asm/kvm_para.h>

#include "vmm/arch/vm.h"
#include "vmm/base/cleanup.h"

#define MSR_TSC 0x10
#define MSR_TSC_DEADLINE 0x6e0

static const uint32_t saved[] = {
    0x174,      /* SYSENTER_CS */
    0x175,      /* SYSENTER_ESP */
    0x176,      /* SYSENTER_EIP */
    0xc0000081, /* STAR */
    0xc0000082, /* LSTAR */
    0xc0000083, /* CSTAR */
    0xc0000084, /* SYSCALL_MASK */
    0xc0000102, /* KERNEL_GS_BASE */
    0xc0000103, /* TSC_AUX */
    0x277,      /* PAT */
    0x2ff,      /* MTRR_DEF_TYPE */
    0x140,      /* MISC_FEATURES_ENABLES */
    0x48,       /* SPEC_CTRL */
    0xc001011f, /* VIRT_SPEC_CTRL */
    0x122,      /* TSX_CTRL */
    0xc0010015, /* HWCR */
    0xc0011029, /* DE_CFG */
    MSR_MISC_ENABLE,
    MSR_TSC,
    0x3b,             /* TSC_ADJUST */
    MSR_TSC_DEADLINE, /* after the TSC, against which it is armed */
    MSR_KVM_SYSTEM_TIME_NEW,
    MSR_KVM_STEAL_TIME,
    MSR_KVM_PV_EOI_EN,
};
_Static_assert(ARRAY_LENGTH(saved) <= MSR_MAX_COUNT, "struct msrs holds them all");

int msrs_read(int vcpu_fd, struct msrs *msrs, struct error *error)
{
    *msrs = (struct msrs){0};
    uint64_t tsc = 0;
    /* One at a time, since KVM stops at the first that this processor lacks. */
    for (size_t i = 0; i < ARRAY_LENGTH(saved); i++) {
        struct msrs one = {.count = 1, .entries = {{.index = saved[i]}}};
        int count = KVM_CALL(vcpu_fd, KVM_GET_MSRS, &one, error);
        TRY(count);
        if (count == 0)
            continue;
        if (saved[i] == MSR_TSC)
            tsc = one.entries[0].data;
        /* A timer that fires while the state is read can be in neither the APIC nor the deadline.
         * One interrupt too many is harmless, and one too few stalls the guest. */
        if (saved[i] == MSR_TSC_DEADLINE && one.entries[0].data == 0)
            one.entries[0].data = tsc;
        msrs->entries[msrs->count++] = one.entries[0];
    }
    return 0;
}

int msrs_write(int vcpu_fd, const struct msrs *msrs, struct error *error)
{
    int count = KVM_CALL(vcpu_fd, KVM_SET_MSRS, msrs, error);
    TRY(count);
    if ((uint32_t)count < msrs->count)
        return fail(error, ENOTSUP, "KVM refuses the value of MSR %#x", msrs->entries[count].index);
    return 0;
}
