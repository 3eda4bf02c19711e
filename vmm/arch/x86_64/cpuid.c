#include "vmm/arch/x86_64/cpuid.h"

#include <asm/kvm_para.h>
#include <string.h>
#include <sys/ioctl.h>

#include "vmm/base/cleanup.h"

#define BIT(n) (1u << (n))
#define BITS(low, high) ((~0u >> (31 - (high))) & (~0u << (low)))
#define ALL (~0u)

enum {
    EAX,
    EBX,
    ECX,
    EDX
};

#define LEAF_TOPOLOGY 0xb
#define LAST_BASIC_LEAF 0xdu
#define LAST_EXTENDED_LEAF 0x80000021u

/* SSE3, PCLMUL; SSSE3; FMA, CX16; PCID; SSE4, x2APIC, MOVBE, POPCNT, TSC deadline, AES, XSAVE; AVX,
 * F16C, RDRAND, hypervisor. Not VMX (5), MONITOR (3) or the debug and performance stores. */
#define TSC_DEADLINE BIT(24)
#define HYPERVISOR BIT(31)
#define LEAF_1_ECX (BITS(0, 1) | BIT(9) | BITS(12, 13) | BIT(17) | BITS(19, 26) | BITS(28, 31))
/* The x86-64 baseline and self-snoop. Not machine checks (7, 14) or MTRRs (12). */
#define MULTI_CORE BIT(28)
#define LEAF_1_EDX \
    (BITS(0, 6) | BITS(8, 9) | BIT(11) | BIT(13) | BITS(15, 17) | BIT(19) | BITS(23, 27))
/* FSGSBASE, TSC_ADJUST; BMI1; AVX2; SMEP, BMI2, ERMS, INVPCID; AVX-512, RDSEED, ADX, SMAP;
 * CLFLUSHOPT, CLWB; AVX-512, SHA. Not SGX (2), TSX (4, 11), MPX (14) or tracing (25). */
#define LEAF_7_EBX \
    (BITS(0, 1) | BIT(3) | BIT(5) | BITS(7, 10) | BITS(16, 21) | BITS(23, 24) | BITS(28, 31))
/* VBMI, UMIP, PKU; VBMI2; GFNI, VAES, VPCLMUL, VNNI, BITALG; VPOPCNT; RDPID; MOVDIR. */
#define LEAF_7_ECX (BITS(1, 3) | BIT(6) | BITS(8, 12) | BIT(14) | BIT(22) | BITS(27, 28))
/* FSRM; VP2INTERSECT; SERIALIZE; FP16. Not AMX, whose state would outgrow KVM_GET_XSAVE. */
#define LEAF_7_EDX (BIT(4) | BIT(8) | BIT(14) | BIT(23))
/* MD_CLEAR; IBRS, STIBP, L1D_FLUSH, ARCH_CAPABILITIES; SSBD. */
#define INTEL_MITIGATIONS (BIT(10) | BITS(26, 29) | BIT(31))
/* AVX-VNNI, BF16; fast string operations; AVX-IFMA. */
#define LEAF_7_1_EAX (BITS(4, 5) | BITS(10, 12) | BIT(23))
/* x87, SSE, AVX; AVX-512; protection keys. */
#define XSAVE_COMPONENTS (BITS(0, 2) | BITS(5, 7) | BIT(9))
/* LAHF; CR8, LZCNT, SSE4A, misaligned SSE, PREFETCHW. Not SVM (2) or the counters (23). */
#define EXTENDED_1_ECX (BIT(0) | BITS(4, 8))
#define TOPOLOGY_EXTENSIONS BIT(22)
/* The copy of leaf 1 that AMD keeps here, with SYSCALL, NX, 1 GiB pages, RDTSCP and long mode. */
#define EXTENDED_1_EDX \
    (BITS(0, 6) | BITS(8, 9) | BIT(11) | BIT(13) | BITS(15, 17) | BIT(20) | BITS(22, 27) | BIT(29))
/* CLZERO; saved error pointers; then IBPB, IBRS, STIBP, SSBD, PSFD and their kin. */
#define EXTENDED_8_EBX (BIT(0) | BIT(2) | BIT(12) | BITS(14, 19) | BITS(24, 26) | BITS(28, 30))
/* Serializing LFENCE; VERW clears; null selectors; automatic IBRS; the answers to SRSO. */
#define EXTENDED_21_EAX (BIT(0) | BIT(2) | BITS(5, 6) | BIT(8) | BITS(27, 30))
/* No asynchronous page faults: one in flight could not be saved. */
#define PARAVIRTUAL                                                                              \
    (BIT(KVM_FEATURE_CLOCKSOURCE2) | BIT(KVM_FEATURE_CLOCKSOURCE_STABLE_BIT) |                   \
     BIT(KVM_FEATURE_NOP_IO_DELAY) | BIT(KVM_FEATURE_STEAL_TIME) | BIT(KVM_FEATURE_PV_EOI) |     \
     BIT(KVM_FEATURE_PV_UNHALT) | BIT(KVM_FEATURE_PV_TLB_FLUSH) | BIT(KVM_FEATURE_PV_SEND_IPI) | \
     BIT(KVM_FEATURE_PV_SCHED_YIELD))

/* For each register: `features` are promises that any host of the guest must keep, and `facts` only
 * describe. All other bits read as zero. */
struct cpuid_rule {
    uint32_t leaf;
    uint32_t subleaves;
    uint32_t features[4];
    uint32_t facts[4];
};

static const struct cpuid_rule allowlist[] = {
    {0x0, BIT(0), .facts = {ALL, ALL, ALL, ALL}},
    {0x1, BIT(0), {0, 0, LEAF_1_ECX, LEAF_1_EDX}, {ALL, BITS(8, 15)}},
    {0x2, BIT(0), .facts = {ALL, ALL, ALL, ALL}},             /* caches */
    {0x4, BITS(0, 7), .facts = {BITS(0, 13), ALL, ALL, ALL}}, /* caches */
    {0x6, BIT(0), .facts = {BIT(2)}},                         /* the APIC timer never stops */
    {0x7, BIT(0), {0, LEAF_7_EBX, LEAF_7_ECX, LEAF_7_EDX | INTEL_MITIGATIONS}, {BITS(0, 1)}},
    {0x7, BIT(1), .features = {LEAF_7_1_EAX}},
    {0x7, BIT(2), .features = {0, 0, 0, BITS(0, 5)}}, /* more speculation controls */
    {0xd, BIT(0), {XSAVE_COMPONENTS}, {0, ALL, ALL}},
    {0xd, BIT(1), {BITS(0, 3)}, {0, ALL}},
    {0xd, XSAVE_COMPONENTS & ~BITS(0, 1), .facts = {ALL, ALL, ALL}},
    {KVM_CPUID_SIGNATURE, BIT(0), .facts = {ALL, ALL, ALL, ALL}},
    {KVM_CPUID_FEATURES, BIT(0), .features = {PARAVIRTUAL}},
    {0x80000000, BIT(0), .facts = {ALL, ALL, ALL, ALL}},
    {0x80000001, BIT(0), {0, 0, EXTENDED_1_ECX, EXTENDED_1_EDX}, {ALL, 0, TOPOLOGY_EXTENSIONS}},
    {0x80000002, BIT(0), .facts = {ALL, ALL, ALL, ALL}}, /* the name */
    {0x80000003, BIT(0), .facts = {ALL, ALL, ALL, ALL}},
    {0x80000004, BIT(0), .facts = {ALL, ALL, ALL, ALL}},
    {0x80000005, BIT(0), .facts = {ALL, ALL, ALL, ALL}}, /* caches */
    {0x80000006, BIT(0), .facts = {ALL, ALL, ALL, ALL}},
    {0x80000008, BIT(0), {0, EXTENDED_8_EBX}, {BITS(0, 23)}},
    {0x8000001d, BITS(0, 7), .facts = {BITS(0, 13), ALL, ALL, ALL}}, /* caches */
    {0x8000001e, BIT(0), .facts = {0}},
    {0x80000021, BIT(0), .features = {EXTENDED_21_EAX, 0, BITS(1, 2)}}, /* ECX: immune to TSA */
};

static const struct cpuid_rule *rule_for(const struct kvm_cpuid_entry2 *entry)
{
    for (size_t i = 0; i < ARRAY_LENGTH(allowlist); i++)
        if (allowlist[i].leaf == entry->function && entry->index < 32 &&
            (allowlist[i].subleaves & BIT(entry->index)))
            return &allowlist[i];
    return NULL;
}

/* A leaf that is missing reads as zeros. */
static struct kvm_cpuid_entry2 lookup(const struct cpuid *cpuid, uint32_t leaf, uint32_t subleaf)
{
    for (uint32_t i = 0; i < cpuid->count; i++)
        if (cpuid->entries[i].function == leaf && cpuid->entries[i].index == subleaf)
            return cpuid->entries[i];
    return (struct kvm_cpuid_entry2){0};
}

void cpuid_restrict(struct cpuid *cpuid)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < cpuid->count; i++) {
        struct kvm_cpuid_entry2 entry = cpuid->entries[i];
        const struct cpuid_rule *rule = rule_for(&entry);
        if (!rule)
            continue;
        entry.eax &= rule->features[EAX] | rule->facts[EAX];
        entry.ebx &= rule->features[EBX] | rule->facts[EBX];
        entry.ecx &= rule->features[ECX] | rule->facts[ECX];
        entry.edx &= rule->features[EDX] | rule->facts[EDX];
        if (entry.function == 0)
            entry.eax = MIN(entry.eax, LAST_BASIC_LEAF);
        if (entry.function == 0x80000000)
            entry.eax = MIN(entry.eax, LAST_EXTENDED_LEAF);
        cpuid->entries[kept++] = entry;
    }
    cpuid->count = kept;
}

static void copy_from_host(struct kvm_cpuid_entry2 *entry)
{
    __asm__("cpuid"
            : "=a"(entry->eax), "=b"(entry->ebx), "=c"(entry->ecx), "=d"(entry->edx)
            : "a"(entry->function), "c"(0));
}

bool cpuid_host_is_qemu(void)
{
    struct kvm_cpuid_entry2 leaf = {.function = KVM_CPUID_SIGNATURE};
    copy_from_host(&leaf);
    const uint32_t signature[] = {leaf.ebx, leaf.ecx, leaf.edx};
    return memcmp(signature, "TCGTCGTCGTCG", sizeof signature) == 0;
}

int cpuid_from_host(struct cpuid *cpuid, int kvm_fd, struct error *error)
{
    cpuid->count = CPUID_MAX_ENTRIES;
    if (ioctl(kvm_fd, KVM_GET_SUPPORTED_CPUID, cpuid) < 0)
        return fail_errno(error, "KVM_GET_SUPPORTED_CPUID failed");
    for (uint32_t i = 0; i < cpuid->count; i++) {
        struct kvm_cpuid_entry2 *entry = &cpuid->entries[i];
        /* KVM emulates both on any host, but does not always list them. */
        if (entry->function == 1)
            entry->ecx |= TSC_DEADLINE | HYPERVISOR;
        /* KVM leaves the name blank, and programs show it. */
        if (entry->function >= 0x80000002 && entry->function <= 0x80000004)
            copy_from_host(entry);
    }
    cpuid_restrict(cpuid);
    return 0;
}

int cpuid_check_within(const struct cpuid *saved, const struct cpuid *host, struct error *error)
{
    struct kvm_cpuid_entry2 vendor = lookup(saved, 0, 0), our_vendor = lookup(host, 0, 0);
    if (vendor.ebx != our_vendor.ebx || vendor.ecx != our_vendor.ecx ||
        vendor.edx != our_vendor.edx)
        return fail(error, ENOTSUP, "it was made on another maker's processor");
    if (cpuid_address_bits(saved) > cpuid_address_bits(host))
        return fail(error, ENOTSUP, "it was made on a processor with wider addresses");

    for (uint32_t i = 0; i < saved->count; i++) {
        const struct kvm_cpuid_entry2 *theirs = &saved->entries[i];
        const struct cpuid_rule *rule = rule_for(theirs);
        if (!rule)
            return fail(error, ENOTSUP, "it uses CPUID leaf %#x", theirs->function);
        struct kvm_cpuid_entry2 ours = lookup(host, theirs->function, theirs->index);
        const uint32_t extra[4] = {theirs->eax & ~ours.eax, theirs->ebx & ~ours.ebx,
                                   theirs->ecx & ~ours.ecx, theirs->edx & ~ours.edx};
        for (int r = EAX; r <= EDX; r++)
            if (extra[r] & ~rule->facts[r])
                return fail(error, ENOTSUP,
                            "it needs features that this processor lacks "
                            "(CPUID leaf %#x.%u, E%cX bits %#x)",
                            theirs->function, theirs->index, 'A' + r, extra[r] & ~rule->facts[r]);
        /* Saved vector registers lie at the offsets of the processor that saved them. */
        if (theirs->function == 0xd && theirs->index > 1 && theirs->ebx != ours.ebx)
            return fail(error, ENOTSUP, "this processor lays out its registers differently");
    }
    return 0;
}

static void add_topology_level(struct cpuid *cpuid, uint32_t level, uint32_t type, uint32_t id_bits,
                               uint32_t threads, uint32_t apic_id)
{
    if (cpuid->count < CPUID_MAX_ENTRIES)
        cpuid->entries[cpuid->count++] = (struct kvm_cpuid_entry2){
            .function = LEAF_TOPOLOGY,
            .index = level,
            .flags = KVM_CPUID_FLAG_SIGNIFCANT_INDEX,
            .eax = id_bits,
            .ebx = threads,
            .ecx = type << 8 | level,
            .edx = apic_id,
        };
}

void cpuid_set_topology(struct cpuid *cpuid, unsigned index, unsigned count)
{
    uint32_t id_bits = count > 1 ? 32 - (uint32_t)__builtin_clz(count - 1) : 0;
    for (uint32_t i = 0; i < cpuid->count; i++) {
        struct kvm_cpuid_entry2 *entry = &cpuid->entries[i];
        bool is_cache = entry->eax & BITS(0, 4);
        bool is_shared_cache = is_cache && (entry->eax & BITS(5, 7)) >> 5 >= 3;
        switch (entry->function) {
        case 0x1:
            entry->ebx |= index << 24 | BIT(id_bits) << 16;
            entry->edx |= count > 1 ? MULTI_CORE : 0;
            break;
        case 0x4:
            entry->eax |= is_cache ? (BIT(id_bits) - 1) << 26 : 0;
            entry->eax |= is_shared_cache ? (BIT(id_bits) - 1) << 14 : 0;
            break;
        case 0x80000008:
            entry->ecx = id_bits << 12 | (count - 1);
            break;
        case 0x8000001d:
            entry->eax |= is_shared_cache ? (count - 1) << 14 : 0;
            break;
        case 0x8000001e:
            entry->eax = entry->ebx = index;
            break;
        default:
            break;
        }
    }
    enum {
        LEVEL_END,
        LEVEL_THREAD,
        LEVEL_CORE
    };
    add_topology_level(cpuid, 0, LEVEL_THREAD, 0, 1, index);
    add_topology_level(cpuid, 1, LEVEL_CORE, id_bits, count, index);
    add_topology_level(cpuid, 2, LEVEL_END, 0, 0, index);
}

unsigned cpuid_address_bits(const struct cpuid *cpuid)
{
    return lookup(cpuid, 0x80000008, 0).eax & BITS(0, 7);
}

uint32_t cpuid_xsave_components(const struct cpuid *cpuid)
{
    return lookup(cpuid, 0xd, 0).eax;
}
