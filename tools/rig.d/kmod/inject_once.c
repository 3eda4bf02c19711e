/*
 * Keeps QEMU from giving a guest the same interrupt twice.
 *
 * QEMU's VMRUN delivers the interrupt that KVM injects, but also leaves it pending as an exception.
 * If the emulator then leaves its loop before the guest's next exit, it delivers that again, even
 * with interrupts off, and the guest's kernel can deadlock. Any exit clears what was pending. So an
 * entry that injects an interrupt is followed at once by an exit, for an interrupt of the host's.
 */
#include <linux/irq_work.h>
#include <linux/kprobes.h>
#include <linux/kvm_host.h>
#include <linux/module.h>

static void do_nothing(struct irq_work *work)
{
}

/* The rig has one CPU. */
static struct irq_work interruption = IRQ_WORK_INIT_HARD(do_nothing);

/* The host's interrupts are off from here until the guest runs. */
static int before_entry(struct kprobe *probe, struct pt_regs *registers)
{
    const struct kvm_vcpu *vcpu = (void *)regs_get_kernel_argument(registers, 0);

    if (vcpu->arch.interrupt.injected)
        irq_work_queue(&interruption);
    return 0;
}

static struct kprobe entry = {.symbol_name = "svm_vcpu_run", .pre_handler = before_entry};

static int __init inject_once_init(void)
{
    return register_kprobe(&entry);
}

module_init(inject_once_init);
MODULE_DESCRIPTION("Works around QEMU's repeated injection of interrupts");
/* The kernel offers kprobes only to modules that are compatible with its licence. */
MODULE_LICENSE("Dual MIT/GPL");
