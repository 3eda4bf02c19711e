/* vmm/base/host.h for x86-64. */
#pragma once

#include <cpuid.h>
#include <linux/kvm.h>
#include <linux/sched.h>
#include <stdbool.h>
#include <string.h>
#include <sys/syscall.h>

struct processor_identity {
    unsigned vendor[3];
    unsigned signature;
    unsigned features[2];
};

static inline struct processor_identity processor_identify(void)
{
    struct processor_identity identity;
    unsigned unused;
    __cpuid(0, unused, identity.vendor[0], identity.vendor[2], identity.vendor[1]);
    __cpuid(1, identity.signature, unused, identity.features[0], identity.features[1]);
    (void)unused;
    return identity;
}

#define OCI_ARCHITECTURE "amd64"
#define OCI_BASE_VARIANT "v1" /* which an image with no variant is for */
#define ELF_ARCHITECTURE 62   /* EM_X86_64 */

#define NO_VIRTUALIZATION_SIGN "shows neither vmx nor svm"
#define KVM_REMEDY "turn virtualization on in the firmware and load kvm_intel or kvm_amd"

#define ARCH_WAITING_CALLS "poll", "epoll_wait"

#define ARCH_SNAPSHOT_IOCTLS                                                                       \
    KVM_GET_MP_STATE, KVM_GET_REGS, KVM_GET_SREGS, KVM_GET_XSAVE, KVM_GET_XCRS, KVM_GET_DEBUGREGS, \
        KVM_GET_LAPIC, KVM_GET_MSRS, KVM_GET_VCPU_EVENTS, KVM_GET_CLOCK, KVM_GET_IRQCHIP,          \
        KVM_KVMCLOCK_CTRL

static inline bool host_has_virtualization(void)
{
    const unsigned vmx = 1u << 5, svm = 1u << 2;
    unsigned eax, ebx, ecx, edx;
    return (__get_cpuid(0x80000001, &eax, &ebx, &ecx, &edx) && (ecx & svm)) ||
           (__get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & vmx));
}

/* Unlike the processor itself, Linux leaves the flag out where the firmware has turned it off. */
static inline bool cpuinfo_may_virtualize(const char *word)
{
    return strcmp(word, "vmx") == 0 || strcmp(word, "svm") == 0;
}

static inline long clone3_call(struct clone_args *arguments, int (*child)(void *), void *argument)
{
    long result = SYS_clone3;
    __asm__ volatile("syscall\n\t"
                     "test %%rax, %%rax\n\t"
                     "jnz 1f\n\t"
                     "xor %%ebp, %%ebp\n\t"
                     "mov %%rbx, %%rdi\n\t"
                     "call *%%rdx\n\t"
                     "ud2\n"
                     "1:"
                     : "+a"(result)
                     : "D"(arguments), "S"(sizeof *arguments), "d"(child), "b"(argument)
                     : "rcx", "r11", "cc", "memory");
    return result;
}
