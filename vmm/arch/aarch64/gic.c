/* Documentation/virt/kvm/devices/arm-vgic-v3.rst in Linux's source describes the calls. */
#include "vmm/arch/aarch64/gic.h"

#include <errno.h>

#include "vmm/base/cleanup.h"

#define PRIVATE_IRQS 32
#define ALL_IRQS (PRIVATE_IRQS + LAYOUT_SHARED_IRQS)

#define DISTRIBUTOR KVM_DEV_ARM_VGIC_GRP_DIST_REGS
#define REDISTRIBUTOR KVM_DEV_ARM_VGIC_GRP_REDIST_REGS
#define INTERFACE KVM_DEV_ARM_VGIC_GRP_CPU_SYSREGS
#define LINES KVM_DEV_ARM_VGIC_GRP_LEVEL_INFO

#define CLEAR_ENABLE 0x180

/* `count` registers. In the two groups that have offsets, they are four bytes apart. */
struct register_run {
    uint32_t group;
    uint32_t first;
    uint32_t count;
};

/* A bank with `bits` for each interrupt, or its part for the shared or the private ones. */
#define SHARED(bank, bits)                                                              \
    {                                                                                   \
        DISTRIBUTOR, (bank) + PRIVATE_IRQS *(bits) / 8, LAYOUT_SHARED_IRQS *(bits) / 32 \
    }
#define PRIVATE(bank, bits)                                                 \
    {                                                                       \
        REDISTRIBUTOR, LAYOUT_GIC_FRAME + (bank), PRIVATE_IRQS *(bits) / 32 \
    }
#define ICC(crn, crm, op2)                                      \
    {                                                           \
        INTERFACE, 3 << 14 | (crn) << 7 | (crm) << 3 | (op2), 1 \
    }

/* Both are in the order of restoring: how an interrupt is triggered decides what pending means. */
static const struct register_run shared_runs[] = {
    {DISTRIBUTOR, 0x8, 1},    /* IIDR, by which KVM learns which of its revisions the guest knows */
    {DISTRIBUTOR, 0x0, 1},    /* CTLR */
    SHARED(0x80, 1),          /* group */
    SHARED(0x100, 1),         /* enabled */
    SHARED(0x6000, 64),       /* route */
    SHARED(0xc00, 2),         /* trigger */
    {LINES, PRIVATE_IRQS, 1}, /* level */
    SHARED(0x200, 1),         /* pending */
    SHARED(0x300, 1),         /* active */
    SHARED(0x400, 8),         /* priority */
};

/* KVM offers five bits of priority at least, and Linux's one level is in the first active register.
 */
static const struct register_run private_runs[] = {
    PRIVATE(0x80, 1),  /* group */
    PRIVATE(0x100, 1), /* enabled */
    PRIVATE(0xc00, 2), /* trigger */
    {LINES, 0, 1},     /* level */
    PRIVATE(0x200, 1), /* pending */
    PRIVATE(0x300, 1), /* active */
    PRIVATE(0x400, 8), /* priority */
    ICC(12, 12, 5),    /* SRE */
    ICC(12, 12, 4),    /* CTLR */
    ICC(12, 12, 6),    /* IGRPEN0 */
    ICC(12, 12, 7),    /* IGRPEN1 */
    ICC(4, 6, 0),      /* PMR */
    ICC(12, 8, 3),     /* BPR0 */
    ICC(12, 12, 3),    /* BPR1 */
    ICC(12, 8, 4),     /* AP0R0 */
    ICC(12, 9, 0),     /* AP1R0 */
};

/* KVM takes a value of 32 or 64 bits, by its group. Little-endian, the first is in the second. */
static int set(const struct vm *vm, uint32_t group, uint64_t name, uint64_t value,
               struct error *error)
{
    struct kvm_device_attr attribute = {.group = group, .attr = name, .addr = (uintptr_t)&value};
    return KVM_CALL(vm->processor.gic_fd, KVM_SET_DEVICE_ATTR, &attribute, error);
}

int gic_create(struct vm *vm, struct error *error)
{
    struct kvm_create_device device = {.type = KVM_DEV_TYPE_ARM_VGIC_V3};
    int status = KVM_CALL(vm->fd, KVM_CREATE_DEVICE, &device, error);
    if (status < 0)
        return fail_within(error, status, "cannot make a GICv3, which the host must have");
    vm->processor.gic_fd = (int)device.fd;
    const uint32_t place = KVM_DEV_ARM_VGIC_GRP_ADDR;
    TRY(set(vm, place, KVM_VGIC_V3_ADDR_TYPE_DIST, LAYOUT_GIC_DISTRIBUTOR, error));
    TRY(set(vm, place, KVM_VGIC_V3_ADDR_TYPE_REDIST, LAYOUT_GIC_REDISTRIBUTORS, error));
    TRY(set(vm, KVM_DEV_ARM_VGIC_GRP_NR_IRQS, 0, ALL_IRQS, error));
    return set(vm, KVM_DEV_ARM_VGIC_GRP_CTRL, KVM_DEV_ARM_VGIC_CTRL_INIT, 0, error);
}

static uint64_t name_of(unsigned cpu, uint32_t offset)
{
    return (uint64_t)processor_affinity(cpu) << KVM_DEV_ARM_VGIC_V3_MPIDR_SHIFT | offset;
}

static int save_runs(const struct vm *vm, unsigned cpu, const struct register_run *runs,
                     size_t count, struct state_writer *writer, struct error *error)
{
    for (const struct register_run *run = runs; run < runs + count; run++) {
        for (uint32_t i = 0; i < run->count; i++) {
            uint64_t value = 0;
            struct kvm_device_attr attribute = {.group = run->group,
                                                .attr = name_of(cpu, run->first + 4 * i),
                                                .addr = (uintptr_t)&value};
            TRY(KVM_CALL(vm->processor.gic_fd, KVM_GET_DEVICE_ATTR, &attribute, error));
            state_put_u64(writer, value);
        }
    }
    return 0;
}

static int restore_runs(const struct vm *vm, unsigned cpu, const struct register_run *runs,
                        size_t count, struct state_reader *reader, struct error *error)
{
    for (const struct register_run *run = runs; run < runs + count; run++) {
        for (uint32_t i = 0; i < run->count; i++) {
            uint64_t value = state_get_u64(reader);
            if (reader->failed)
                return fail(error, EBADMSG, "its interrupt controller's state is damaged");
            TRY(set(vm, run->group, name_of(cpu, run->first + 4 * i), value, error));
        }
    }
    return 0;
}

int gic_save(const struct vm *vm, struct state_writer *writer, struct error *error)
{
    TRY(save_runs(vm, 0, shared_runs, ARRAY_LENGTH(shared_runs), writer, error));
    for (unsigned cpu = 0; cpu < vm->cpus; cpu++)
        TRY(save_runs(vm, cpu, private_runs, ARRAY_LENGTH(private_runs), writer, error));
    return 0;
}

int gic_restore(const struct vm *vm, struct state_reader *reader, struct error *error)
{
    TRY(restore_runs(vm, 0, shared_runs, ARRAY_LENGTH(shared_runs), reader, error));
    for (unsigned cpu = 0; cpu < vm->cpus; cpu++) {
        /* Some are enabled from the start, and writing the saved bits only enables more. */
        TRY(set(vm, REDISTRIBUTOR, name_of(cpu, LAYOUT_GIC_FRAME + CLEAR_ENABLE), UINT32_MAX,
                error));
        TRY(restore_runs(vm, cpu, private_runs, ARRAY_LENGTH(private_runs), reader, error));
    }
    return 0;
}
