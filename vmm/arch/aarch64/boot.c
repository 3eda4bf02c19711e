/* Linux's boot protocol: Documentation/arch/arm64/booting.rst in its source. */
#include "vmm/arch/aarch64/device_tree.h"
#include "vmm/arch/vm.h"

/* A panic reboots, which ends the machine. The devices reach all of RAM, so 64 MiB of bounce
 * buffers would go to waste. The dummy driver would make a device, and on arm64 a kernel cannot add
 * to its own command line. */
#define MACHINE_CMDLINE "panic=-1 swiotlb=noforce dummy.numdummies=0"

#define CORE_REGISTER(name) \
    (KVM_REG_ARM64 | KVM_REG_SIZE_U64 | KVM_REG_ARM_CORE | KVM_REG_ARM_CORE_REG(name))

static int set_register(int vcpu_fd, uint64_t id, uint64_t value, struct error *error)
{
    struct kvm_one_reg one = {.id = id, .addr = (uintptr_t)&value};
    return KVM_CALL(vcpu_fd, KVM_SET_ONE_REG, &one, error);
}

int arch_boot(struct vm *vm, const struct memory *memory, const struct boot *boot,
              struct error *error)
{
    char cmdline[BOOT_CMDLINE_SIZE];
    TRY(boot_write_cmdline(cmdline, MACHINE_CMDLINE, boot, error));
    void *tree = memory_at(memory, LAYOUT_DEVICE_TREE, LAYOUT_DEVICE_TREE_SIZE);
    int size = device_tree_build(tree, LAYOUT_DEVICE_TREE_SIZE, vm->cpus, memory, boot, cmdline);
    if (size < 0)
        return fail(error, -size, "the device tree does not fit its place");
    /* A new vCPU is at EL1, with interrupts masked. The others wait until the kernel starts them.
     */
    TRY(set_register(vm->vcpu_fds[0], CORE_REGISTER(regs.regs[0]), LAYOUT_DEVICE_TREE, error));
    return set_register(vm->vcpu_fds[0], CORE_REGISTER(regs.pc), boot->entry, error);
}
