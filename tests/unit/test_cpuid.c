/* The CPUID allowlist, on a host that offers every bit of every leaf. */
#include "cpuid.h"
#include "tests/unit/unit.h"
#include "vmm/base/cleanup.h"

static struct cpuid allowed(void)
{
    static const uint32_t leaves[] = {0,    1,    4,          7,          0xa,        0xd,
                                      0x12, 0x14, 0x80000001, 0x80000008, 0x8000000a, 0x80000022};
    struct cpuid cpuid = {.count = ARRAY_LENGTH(leaves)};
    for (size_t i = 0; i < ARRAY_LENGTH(leaves); i++)
        cpuid.entries[i] = (struct kvm_cpuid_entry2){
            .function = leaves[i], .eax = ~0u, .ebx = ~0u, .ecx = ~0u, .edx = ~0u};
    cpuid_restrict(&cpuid);
    return cpuid;
}

static struct kvm_cpuid_entry2 *find(struct cpuid *cpuid, uint32_t leaf, uint32_t subleaf)
{
    for (uint32_t i = 0; i < cpuid->count; i++)
        if (cpuid->entries[i].function == leaf && cpuid->entries[i].index == subleaf)
            return &cpuid->entries[i];
    return NULL;
}

TEST(virtualization_and_counters_go_and_mitigations_stay)
{
    struct cpuid cpuid = allowed();
    const uint32_t vmx_smx_pdcm = 1 << 5 | 1 << 6 | 1 << 15, svm_counters = 1 << 2 | 3 << 23;
    assert_false(find(&cpuid, 1, 0)->ecx & vmx_smx_pdcm);
    assert_false(find(&cpuid, 0x80000001, 0)->ecx & svm_counters);
    const uint32_t dropped[] = {0xa, 0x12, 0x14, 0x8000000a, 0x80000022};
    for (size_t i = 0; i < ARRAY_LENGTH(dropped); i++)
        assert_null(find(&cpuid, dropped[i], 0));
    assert_int_equal(cpuid_xsave_components(&cpuid), 0x2e7);

    const uint32_t intel = 0xbc000400, amd = 0x0300d000;
    assert_int_equal(find(&cpuid, 7, 0)->edx & intel, intel);
    assert_int_equal(find(&cpuid, 0x80000008, 0)->ebx & amd, amd);
}

TEST(a_snapshot_may_need_less_than_the_host_has_but_not_more)
{
    struct error error;
    struct cpuid full = allowed(), lesser = full;
    find(&lesser, 7, 0)->ebx &= ~(1u << 5);
    find(&lesser, 1, 0)->eax = 0x123;
    assert_int_equal(cpuid_check_within(&lesser, &full, &error), 0);
    assert_int_equal(cpuid_check_within(&full, &lesser, &error), -ENOTSUP);
    lesser = full;
    find(&lesser, 0x80000008, 0)->eax = 39;
    assert_int_equal(cpuid_check_within(&full, &lesser, &error), -ENOTSUP);
    find(&lesser, 0, 0)->ebx = 0;
    assert_int_equal(cpuid_check_within(&lesser, &full, &error), -ENOTSUP);
}

TEST(every_count_of_vcpus_is_one_package)
{
    for (unsigned count = 1; count <= 32; count++) {
        struct cpuid cpuid = allowed();
        cpuid_set_topology(&cpuid, count - 1, count);
        const struct kvm_cpuid_entry2 *cores = find(&cpuid, 0xb, 1);
        assert_int_equal(find(&cpuid, 1, 0)->ebx >> 24, count - 1);
        assert_int_equal(find(&cpuid, 0xb, 0)->ebx, 1);
        assert_int_equal(cores->ebx, count);
        assert_int_equal(cores->edx >> cores->eax, 0);
        assert_int_equal(find(&cpuid, 4, 0)->eax >> 26, (1u << cores->eax) - 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(virtualization_and_counters_go_and_mitigations_stay),
        cmocka_unit_test(a_snapshot_may_need_less_than_the_host_has_but_not_more),
        cmocka_unit_test(every_count_of_vcpus_is_one_package),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
