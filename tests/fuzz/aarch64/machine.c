#include "tests/fuzz/machine.h"

#include <string.h>

size_t sample_kernel(uint8_t kernel[SAMPLE_KERNEL_MAX])
{
    const uint64_t image[10] = {[2] = 8 * KIB, [7] = 0x644d5241}; /* its size, and "ARM\x64" */
    memcpy(kernel, image, sizeof image);
    return sizeof image;
}

struct processor sample_processor(void)
{
    return (struct processor){.gic_fd = -1};
}

int sample_kvm_call(unsigned long request, void *argument)
{
    if (request == KVM_GET_REG_LIST) {
        struct kvm_reg_list *list = argument;
        list->n = 2;
        list->reg[0] = KVM_REG_ARM64 | KVM_REG_SIZE_U64;
        list->reg[1] = KVM_REG_ARM64 | KVM_REG_SIZE_U128;
    } else if (request == KVM_GET_ONE_REG || request == KVM_SET_ONE_REG) {
        /* KVM touches as many bytes as the register's name says. */
        const struct kvm_one_reg *one = argument;
        size_t size = (size_t)1 << ((one->id & KVM_REG_SIZE_MASK) >> KVM_REG_SIZE_SHIFT);
        memset((void *)(uintptr_t)one->addr, 0, size);
    }
    return 0;
}
