#include "vmm/arch/x86_64/msr.h"

#include <asm/kvm_para.h>
#include <string.h>

#include "vmm/arch/vm.h"
#include "vmm/base/cleanup.h"

#define MSR_TSC 0x10
#define MSR_TSC_DEADLINE 0x6e0
#define MSR_ARCH_CAPABILITIES 0x10a

/* The bits of ARCH_CAPABILITIES promise an immunity or a control, except for these. RSBA and RRSBA
 * admit a weakness, and the other two speak only to a guest that runs guests. */
#define WEAKNESSES (1ULL << 2 | 1ULL << 19)
#define FOR_HYPERVISORS (1ULL << 3 | 1ULL << 6)

#define DISTANT_TSC (1ULL << 62)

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
    MSR_ARCH_CAPABILITIES,
    MSR_MISC_ENABLE,
    MSR_TSC,
    0x3b,             /* TSC_ADJUST */
    MSR_TSC_DEADLINE, /* after the TSC, against which it is armed */
    MSR_KVM_SYSTEM_TIME_NEW,
    MSR_KVM_STEAL_TIME,
    MSR_KVM_PV_EOI_EN,
};
_Static_assert(ARRAY_LENGTH(saved) <= MSR_MAX_COUNT, "struct msrs holds them all");

/* Returns 1, or 0 with a value of zero if this processor lacks the register. */
static int read_one(int vcpu_fd, uint32_t index, uint64_t *value, struct error *error)
{
    struct msrs one = {.count = 1, .entries = {{.index = index}}};
    int count = KVM_CALL(vcpu_fd, KVM_GET_MSRS, &one, error);
    *value = count > 0 ? one.entries[0].data : 0;
    return count;
}

int msrs_read(int vcpu_fd, struct msrs *msrs, struct error *error)
{
    *msrs = (struct msrs){0};
    uint64_t tsc = 0;
    /* One at a time, since KVM stops at the first that this processor lacks. */
    for (size_t i = 0; i < ARRAY_LENGTH(saved); i++) {
        uint64_t value;
        int count = read_one(vcpu_fd, saved[i], &value, error);
        TRY(count);
        if (count == 0)
            continue;
        if (saved[i] == MSR_TSC)
            tsc = value;
        /* A timer that fires while the state is read can be in neither the APIC nor the deadline.
         * One interrupt too many is harmless, and one too few stalls the guest. */
        if (saved[i] == MSR_TSC_DEADLINE && value == 0)
            value = tsc;
        msrs->entries[msrs->count++] = (struct kvm_msr_entry){.index = saved[i], .data = value};
    }
    return 0;
}

int msrs_write(int vcpu_fd, const struct msrs *msrs, struct error *error)
{
    for (uint32_t next = 0; next < msrs->count; next++) {
        struct msrs rest = {.count = msrs->count - next};
        memcpy(rest.entries, &msrs->entries[next], rest.count * sizeof *rest.entries);
        int taken = KVM_CALL(vcpu_fd, KVM_SET_MSRS, &rest, error);
        TRY(taken);
        next += (uint32_t)taken;
        if (next == msrs->count)
            break;
        /* Where the processor lacks SPEC_CTRL, KVM reads it as zero but refuses even that back. */
        const struct kvm_msr_entry *refused = &msrs->entries[next];
        uint64_t present;
        TRY(read_one(vcpu_fd, refused->index, &present, error));
        if (present != refused->data)
            return fail(error, ENOTSUP, "KVM_SET_MSRS refuses the value %#llx for MSR %#x",
                        refused->data, refused->index);
    }
    return 0;
}

static int check_capabilities(int vcpu_fd, uint64_t believed, struct error *error)
{
    uint64_t actual;
    TRY(read_one(vcpu_fd, MSR_ARCH_CAPABILITIES, &actual, error));
    uint64_t wrong =
        (believed & ~actual & ~WEAKNESSES & ~FOR_HYPERVISORS) | (actual & ~believed & WEAKNESSES);
    if (wrong)
        return fail(error, ENOTSUP,
                    "its guest relies on protection against speculation attacks that this "
                    "processor lacks (ARCH_CAPABILITIES bits %#llx)",
                    (unsigned long long)wrong);
    return 0;
}

int msrs_prepare_restore(int vcpu_fd, const struct msrs *msrs, struct error *error)
{
    for (uint32_t i = 0; i < msrs->count; i++) {
        const struct kvm_msr_entry *entry = &msrs->entries[i];
        if (entry->index == MSR_ARCH_CAPABILITIES)
            TRY(check_capabilities(vcpu_fd, entry->data, error));
        /* KVM takes a TSC within a second of the last one written as a wish to stay in step, and
         * drops it. That suits the later vCPUs. But before Linux 6.7 the zero of a new vCPU counts
         * as written too, so a young guest's TSC would go back to it. Its vDSO could then find
         * the TSC below kvmclock's last mark, and spin on a difference of years. */
        if (entry->index == MSR_TSC) {
            const struct msrs distant = {
                .count = 1, .entries = {{.index = MSR_TSC, .data = entry->data ^ DISTANT_TSC}}};
            TRY(msrs_write(vcpu_fd, &distant, error));
        }
    }
    return 0;
}
