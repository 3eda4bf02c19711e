/* The processor that a guest sees: what KVM supports, cut down to an allowlist. */
#pragma once

#include <linux/kvm.h>
#include <stdbool.h>
#include <stdint.h>

#include "vmm/base/error.h"

#define CPUID_MAX_ENTRIES 128

/* Laid out as a struct kvm_cpuid2. */
struct cpuid {
    uint32_t count;
    uint32_t padding;
    struct kvm_cpuid_entry2 entries[CPUID_MAX_ENTRIES];
};

/* Gives all that a guest may have on this host. */
int cpuid_from_host(struct cpuid *cpuid, int kvm_fd, struct error *error);

/* Whether this host is itself a machine that QEMU emulates. */
bool cpuid_host_is_qemu(void);

/* Drops every leaf and bit that is not on the allowlist. */
void cpuid_restrict(struct cpuid *cpuid);

/* Fails if a guest that has seen `saved` could use something that `host` lacks. */
int cpuid_check_within(const struct cpuid *saved, const struct cpuid *host, struct error *error);

/* Describes vCPU `index` of one package with `count` cores of one thread each. */
void cpuid_set_topology(struct cpuid *cpuid, unsigned index, unsigned count);

unsigned cpuid_address_bits(const struct cpuid *cpuid);
uint32_t cpuid_xsave_components(const struct cpuid *cpuid);
