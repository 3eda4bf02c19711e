/* The state of the vCPUs, the clock and the interrupt controllers, in a snapshot. KVM's structs are
 * part of Linux's stable ABI, so they are stored whole, each after its size. */
#include <errno.h>
#include <sys/ioctl.h>

#include "vmm/arch/arch.h"
#include "vmm/arch/vm.h"
#include "vmm/arch/x86_64/msr.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define IRQCHIP_COUNT 3 /* two PICs and the I/O APIC */

/* A host measures its TSC anew at each boot. The guest keeps time by kvmclock, which follows the
 * true rate, so a small difference only makes timers fire that much early or late. */
#define TSC_TOLERANCE_PERCENT 1

struct state_part {
    unsigned long get, set;
    const char *get_name, *set_name;
    size_t size;
};

#define PART(name, type)                                                                        \
    {                                                                                           \
        KVM_GET_##name, KVM_SET_##name, "KVM_GET_" #name, "KVM_SET_" #name, sizeof(struct type) \
    }

/* Reading the MP state takes in pending INITs and SIPIs, which changes the rest. The special
 * registers hold the APIC's mode, and the APIC holds the timer's mode, which its MSR needs. */
static const struct state_part before_msrs[] = {
    PART(MP_STATE, kvm_mp_state), PART(REGS, kvm_regs), PART(SREGS, kvm_sregs),
    PART(XSAVE, kvm_xsave),       PART(XCRS, kvm_xcrs), PART(DEBUGREGS, kvm_debugregs),
    PART(LAPIC, kvm_lapic_state),
};
/* Last, since the other calls can change or drop pending events. */
static const struct state_part events_part = PART(VCPU_EVENTS, kvm_vcpu_events);
static const struct state_part irqchip_part = PART(IRQCHIP, kvm_irqchip);

/* XSAVE is the largest. It never needs KVM_GET_XSAVE2, because the guest gets no AMX. */
union part_buffer {
    uint8_t bytes[sizeof(struct kvm_xsave)];
    struct kvm_irqchip irqchip;
    struct kvm_xcrs xcrs;
};

static int damaged(struct error *error)
{
    return fail(error, EBADMSG, "its processor state is damaged");
}

/* `selector` is the struct's first word, by which KVM_GET_IRQCHIP chooses a chip. */
static int save_part(int fd, const struct state_part *part, uint32_t selector,
                     struct state_writer *writer, struct error *error)
{
    union part_buffer buffer = {.bytes = {0}};
    buffer.irqchip.chip_id = selector;
    TRY(kvm_call(fd, part->get, part->get_name, (uintptr_t)&buffer, error));
    state_put_u32(writer, (uint32_t)part->size);
    state_put_bytes(writer, &buffer, part->size);
    return 0;
}

static int restore_part(int fd, const struct state_part *part, struct state_reader *reader,
                        struct error *error)
{
    union part_buffer buffer;
    uint32_t size = state_get_u32(reader);
    state_get_bytes(reader, &buffer, part->size);
    if (reader->failed || size != part->size)
        return damaged(error);
    /* A host without XSAVE gives an empty list, and refuses the call whatever it is given. */
    if (part->set == KVM_SET_XCRS && buffer.xcrs.nr_xcrs == 0)
        return 0;
    return kvm_call(fd, part->set, part->set_name, (uintptr_t)&buffer, error);
}

static int save_vcpu(int fd, struct state_writer *writer, struct error *error)
{
    for (size_t i = 0; i < ARRAY_LENGTH(before_msrs); i++)
        TRY(save_part(fd, &before_msrs[i], 0, writer, error));
    struct msrs msrs;
    TRY(msrs_read(fd, &msrs, error));
    state_put_u32(writer, msrs.count);
    for (uint32_t i = 0; i < msrs.count; i++) {
        state_put_u32(writer, msrs.entries[i].index);
        state_put_u64(writer, msrs.entries[i].data);
    }
    TRY(save_part(fd, &events_part, 0, writer, error));
    /* The original runs on after a gap, which its watchdogs should forgive. A guest that does not
     * use kvmclock cannot be told. */
    ioctl(fd, KVM_KVMCLOCK_CTRL, 0);
    return 0;
}

static int restore_vcpu(int fd, bool is_first, struct state_reader *reader, struct error *error)
{
    for (size_t i = 0; i < ARRAY_LENGTH(before_msrs); i++)
        TRY(restore_part(fd, &before_msrs[i], reader, error));
    struct msrs msrs = {.count = state_get_u32(reader)};
    if (msrs.count > MSR_MAX_COUNT)
        return damaged(error);
    for (uint32_t i = 0; i < msrs.count; i++) {
        msrs.entries[i].index = state_get_u32(reader);
        msrs.entries[i].data = state_get_u64(reader);
    }
    if (reader->failed)
        return damaged(error);
    if (is_first)
        TRY(msrs_prepare_restore(fd, &msrs, error));
    TRY(msrs_write(fd, &msrs, error));
    return restore_part(fd, &events_part, reader, error);
}

static void save_cpuid(const struct cpuid *cpuid, struct state_writer *writer)
{
    state_put_u32(writer, cpuid->count);
    for (uint32_t i = 0; i < cpuid->count; i++) {
        const struct kvm_cpuid_entry2 *entry = &cpuid->entries[i];
        const uint32_t words[] = {entry->function, entry->index, entry->flags, entry->eax,
                                  entry->ebx,      entry->ecx,   entry->edx};
        for (size_t word = 0; word < ARRAY_LENGTH(words); word++)
            state_put_u32(writer, words[word]);
    }
}

static int restore_cpuid(struct vm *vm, struct state_reader *reader, struct error *error)
{
    struct cpuid saved = {.count = state_get_u32(reader)};
    if (saved.count > CPUID_MAX_ENTRIES)
        return damaged(error);
    for (uint32_t i = 0; i < saved.count; i++) {
        struct kvm_cpuid_entry2 *entry = &saved.entries[i];
        uint32_t *words[] = {&entry->function, &entry->index, &entry->flags, &entry->eax,
                             &entry->ebx,      &entry->ecx,   &entry->edx};
        for (size_t word = 0; word < ARRAY_LENGTH(words); word++)
            *words[word] = state_get_u32(reader);
    }
    TRY(reader->failed ? damaged(error) : cpuid_check_within(&saved, &vm->processor.cpuid, error));
    cpuid_restrict(&saved);
    vm->processor.cpuid = saved;
    return processor_apply(vm, error);
}

static int restore_tsc_rate(struct vm *vm, uint32_t saved_khz, struct error *error)
{
    int64_t host_khz = KVM_CALL(vm->vcpu_fds[0], KVM_GET_TSC_KHZ, 0, error);
    TRY(host_khz);
    if (llabs(host_khz - saved_khz) * 100 <= host_khz * TSC_TOLERANCE_PERCENT)
        return 0;
    if (ioctl(vm->kvm_fd, KVM_CHECK_EXTENSION, KVM_CAP_TSC_CONTROL) <= 0)
        return fail(error, ENOTSUP, "it needs a TSC of %u kHz, and this one is fixed at %lld kHz",
                    saved_khz, (long long)host_khz);
    for (unsigned i = 0; i < vm->cpus; i++)
        TRY(KVM_CALL(vm->vcpu_fds[i], KVM_SET_TSC_KHZ, saved_khz, error));
    return 0;
}

int arch_save(const struct vm *vm, struct state_writer *writer, struct error *error)
{
    save_cpuid(&vm->processor.cpuid, writer);
    state_put_u32(writer, vm->processor.tsc_khz);
    for (unsigned i = 0; i < vm->cpus; i++)
        TRY(save_vcpu(vm->vcpu_fds[i], writer, error));
    struct kvm_clock_data clock = {0};
    TRY(KVM_CALL(vm->fd, KVM_GET_CLOCK, &clock, error));
    state_put_u64(writer, clock.clock);
    for (uint32_t chip = 0; chip < IRQCHIP_COUNT; chip++)
        TRY(save_part(vm->fd, &irqchip_part, chip, writer, error));
    return 0;
}

int arch_restore(struct vm *vm, struct state_reader *reader, struct error *error)
{
    TRY(restore_cpuid(vm, reader, error));
    vm->processor.tsc_khz = state_get_u32(reader);
    TRY(restore_tsc_rate(vm, vm->processor.tsc_khz, error));
    int64_t began_ns = monotonic_ns();
    for (unsigned i = 0; i < vm->cpus; i++)
        TRY(restore_vcpu(vm->vcpu_fds[i], i == 0, reader, error));
    /* With no flags the clock goes on from the saved instant, however long ago that was. It must
     * not lag behind the TSC, which is running already: programs on every vCPU tell the time from
     * the TSC and the first vCPU's kvmclock page, and KVM renews that only when that vCPU wakes. */
    struct kvm_clock_data clock = {.clock = state_get_u64(reader)};
    clock.clock += (uint64_t)(monotonic_ns() - began_ns);
    TRY(KVM_CALL(vm->fd, KVM_SET_CLOCK, &clock, error));
    for (uint32_t chip = 0; chip < IRQCHIP_COUNT; chip++)
        TRY(restore_part(vm->fd, &irqchip_part, reader, error));
    return 0;
}
