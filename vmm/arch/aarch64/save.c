/* The state of the vCPUs, their timers and the interrupt controller, in a snapshot. KVM lists a
 * vCPU's registers itself. They include those that describe the processor and the firmware's
 * defences, so KVM refuses a snapshot that this host cannot honour. */
#include <errno.h>
#include <inttypes.h>

#include "vmm/arch/aarch64/gic.h"
#include "vmm/base/cleanup.h"

#define MAX_REGISTERS 640

/* The largest, since the guest gets no SVE. */
typedef uint8_t register_value[16];

static size_t size_of(uint64_t id)
{
    return (size_t)1 << ((id & KVM_REG_SIZE_MASK) >> KVM_REG_SIZE_SHIFT);
}

static int damaged(struct error *error)
{
    return fail(error, EBADMSG, "its processor state is damaged");
}

static int save_registers(int fd, struct state_writer *writer, struct error *error)
{
    uint64_t list[1 + MAX_REGISTERS] = {MAX_REGISTERS}; /* a struct kvm_reg_list */
    TRY(KVM_CALL(fd, KVM_GET_REG_LIST, list, error));
    state_put_u32(writer, (uint32_t)list[0]);
    for (const uint64_t *id = list + 1; id <= list + list[0]; id++) {
        register_value value;
        struct kvm_one_reg one = {.id = *id, .addr = (uintptr_t)value};
        if (size_of(*id) > sizeof value)
            return fail(error, EOVERFLOW, "KVM's register %#" PRIx64 " is too large", *id);
        TRY(KVM_CALL(fd, KVM_GET_ONE_REG, &one, error));
        state_put_u64(writer, *id);
        state_put_bytes(writer, value, size_of(*id));
    }
    return 0;
}

/* Writing a timer's count makes it go on from the saved instant, however long ago that was. */
static int restore_registers(int fd, struct state_reader *reader, struct error *error)
{
    for (uint32_t left = state_get_u32(reader); left > 0; left--) {
        register_value value;
        struct kvm_one_reg one = {.id = state_get_u64(reader), .addr = (uintptr_t)value};
        if (size_of(one.id) > sizeof value)
            return damaged(error);
        state_get_bytes(reader, value, size_of(one.id));
        if (reader->failed)
            return damaged(error);
        int status = KVM_CALL(fd, KVM_SET_ONE_REG, &one, error);
        if (status < 0)
            return fail_within(error, status, "this processor does not take its register %#llx",
                               one.id);
    }
    return 0;
}

static int save_vcpu(int fd, struct state_writer *writer, struct error *error)
{
    struct kvm_mp_state power;
    struct kvm_vcpu_events events;
    TRY(KVM_CALL(fd, KVM_GET_MP_STATE, &power, error));
    TRY(KVM_CALL(fd, KVM_GET_VCPU_EVENTS, &events, error));
    state_put_u32(writer, power.mp_state);
    state_put_bytes(writer, &events, sizeof events);
    return save_registers(fd, writer, error);
}

static int restore_vcpu(int fd, struct state_reader *reader, struct error *error)
{
    struct kvm_mp_state power = {state_get_u32(reader)};
    struct kvm_vcpu_events events;
    state_get_bytes(reader, &events, sizeof events);
    TRY(reader->failed ? damaged(error) : restore_registers(fd, reader, error));
    TRY(KVM_CALL(fd, KVM_SET_MP_STATE, &power, error));
    return KVM_CALL(fd, KVM_SET_VCPU_EVENTS, &events, error);
}

int arch_save(const struct vm *vm, struct state_writer *writer, struct error *error)
{
    state_put_u64(writer, processor_counter_hz());
    for (unsigned i = 0; i < vm->cpus; i++)
        TRY(save_vcpu(vm->vcpu_fds[i], writer, error));
    return gic_save(vm, writer, error);
}

int arch_restore(struct vm *vm, struct state_reader *reader, struct error *error)
{
    uint64_t saved_hz = state_get_u64(reader);
    if (saved_hz != processor_counter_hz())
        return fail(error, ENOTSUP, "it needs a timer of %" PRIu64 " Hz, and this one has %" PRIu64,
                    saved_hz, processor_counter_hz());
    for (unsigned i = 0; i < vm->cpus; i++)
        TRY(restore_vcpu(vm->vcpu_fds[i], reader, error));
    return gic_restore(vm, reader, error);
}
