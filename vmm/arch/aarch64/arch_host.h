/* vmm/base/host.h for arm64. */
#pragma once

#include <linux/kvm.h>
#include <linux/sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

struct processor_identity {
    uint64_t model;
    uint64_t features[2];
    uint64_t counter_hz;
};

static inline uint64_t processor_counter_hz(void)
{
    uint64_t rate;
    __asm__("mrs %0, cntfrq_el0" : "=r"(rate));
    return rate;
}

static inline struct processor_identity processor_identify(void)
{
    struct processor_identity identity = {
        .features = {getauxval(AT_HWCAP), getauxval(AT_HWCAP2)},
        .counter_hz = processor_counter_hz(),
    };
    /* Linux answers in the processor's place. */
    if (identity.features[0] & HWCAP_CPUID)
        __asm__("mrs %0, midr_el1" : "=r"(identity.model));
    return identity;
}

#define OCI_ARCHITECTURE "arm64"
#define OCI_BASE_VARIANT "v8" /* which an image with no variant is for */
#define ELF_ARCHITECTURE 183  /* EM_AARCH64 */

#define NO_VIRTUALIZATION_SIGN "did not start Linux at EL2"
#define KVM_REMEDY "boot a kernel with KVM on a bare-metal machine"

#define ARCH_WAITING_CALLS "ppoll", "epoll_pwait"

#define ARCH_SNAPSHOT_IOCTLS \
    KVM_GET_MP_STATE, KVM_GET_REG_LIST, KVM_GET_ONE_REG, KVM_GET_VCPU_EVENTS, KVM_GET_DEVICE_ATTR

/* A program cannot ask the processor, but KVM registers its device only at EL2. */
static inline bool host_has_virtualization(void)
{
    return access("/sys/class/misc/kvm", F_OK) == 0 || access("/dev/kvm", F_OK) == 0;
}

/* No word tells against it. */
static inline bool cpuinfo_may_virtualize(const char *word)
{
    (void)word;
    return true;
}

static inline long clone3_call(struct clone_args *arguments, int (*child)(void *), void *argument)
{
    register long result __asm__("x0") = (long)arguments;
    register long size __asm__("x1") = sizeof *arguments;
    register long number __asm__("x8") = SYS_clone3;
    __asm__ volatile("svc #0\n\t"
                     "cbnz x0, 1f\n\t"
                     "mov x0, %[argument]\n\t"
                     "blr %[child]\n\t"
                     "brk #0\n"
                     "1:"
                     : "+&r"(result)
                     : "r"(size), "r"(number), [child] "r"(child), [argument] "r"(argument)
                     : "memory");
    return result;
}
