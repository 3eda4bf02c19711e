/* Linux's 64-bit boot protocol: Documentation/arch/x86/boot.rst in its source. */
#include <asm/bootparam.h>
#include <asm/processor-flags.h>
#include <errno.h>
#include <string.h>

#include "vmm/arch/arch.h"
#include "vmm/arch/vm.h"
#include "vmm/arch/x86_64/device_tree.h"
#include "vmm/arch/x86_64/msr.h"

#define E820_RAM 1
#define EFER_LONG_MODE 0x500
#define PAGE_PRESENT_WRITABLE 0x3
#define PAGE_HUGE 0x80
#define TABLE_ENTRIES 512
#define MAPPED_GIB 4
#define CODE_SELECTOR 0x10
#define DATA_SELECTOR 0x18

/* A panic reboots, and a reboot is a triple fault, which ends the machine. The TSC needs no
 * watchdog: it would wake an idle guest, and take a restore for a fault of the clock. The devices
 * reach all of RAM, so 64 MiB of bounce buffers would go to waste. */
#define MACHINE_CMDLINE "panic=-1 reboot=t tsc=reliable swiotlb=noforce"
/* QEMU 7 can leave garbage in the flags when interrupts come just before and after a CMPXCHG16B.
 * Linux uses that instruction for most allocations, unless told not to. Programs still have it. */
#define QEMU_CMDLINE MACHINE_CMDLINE " clearcpuid=cx16"

static int write_device_tree(struct setup_data *data, unsigned cpus, const struct boot *boot,
                             struct error *error)
{
    int size = device_tree_build(data->data, LAYOUT_DEVICE_TREE_SIZE - sizeof *data, cpus,
                                 boot->virtio_count);
    if (size < 0)
        return fail(error, -size, "the device tree does not fit its place");
    data->type = SETUP_DTB;
    data->len = (uint32_t)size;
    return 0;
}

static void add_ram(struct boot_params *params, uint64_t start, uint64_t end)
{
    params->e820_table[params->e820_entries++] =
        (struct boot_e820_entry){.addr = start, .size = end - start, .type = E820_RAM};
}

static void write_boot_params(struct boot_params *params, const struct memory *memory,
                              const struct boot *boot)
{
    params->hdr = (struct setup_header){
        .boot_flag = 0xaa55,
        .header = 0x53726448, /* "HdrS" */
        .version = 0x020c,
        .type_of_loader = 0xff,
        .loadflags = LOADED_HIGH,
        .ramdisk_image = (uint32_t)boot->initrd_address,
        .ramdisk_size = (uint32_t)boot->initrd_size,
        .cmd_line_ptr = LAYOUT_CMDLINE,
        .setup_data = LAYOUT_DEVICE_TREE,
    };
    add_ram(params, 0, LAYOUT_BASE_MEMORY_END);
    for (size_t i = 0; i < memory->region_count; i++) {
        const struct memory_region *region = &memory->regions[i];
        add_ram(params, i == 0 ? LAYOUT_KERNEL_START : region->guest_address,
                region->guest_address + region->size);
    }
}

/* Maps the first 4 GiB to themselves. */
static void write_page_tables(uint64_t *top)
{
    uint64_t *gibibytes = top + TABLE_ENTRIES, *pages = gibibytes + TABLE_ENTRIES;
    top[0] = (LAYOUT_PAGE_TABLES + MEMORY_PAGE_SIZE) | PAGE_PRESENT_WRITABLE;
    for (uint64_t i = 0; i < MAPPED_GIB; i++)
        gibibytes[i] = (LAYOUT_PAGE_TABLES + (2 + i) * MEMORY_PAGE_SIZE) | PAGE_PRESENT_WRITABLE;
    for (unsigned i = 0; i < MAPPED_GIB * TABLE_ENTRIES; i++)
        pages[i] = i * (2 * MIB) | PAGE_PRESENT_WRITABLE | PAGE_HUGE;
}

static int enter_long_mode(int vcpu_fd, void *gdt, uint64_t entry, struct error *error)
{
    /* The same flat segments twice: as the guest finds them in memory, and as KVM takes them. */
    static const uint64_t descriptors[] = {[CODE_SELECTOR / 8] = 0x00af9b000000ffff,
                                           [DATA_SELECTOR / 8] = 0x00cf93000000ffff};
    static const struct kvm_segment code = {
        .selector = CODE_SELECTOR, .limit = ~0u, .type = 11, .present = 1, .s = 1, .l = 1, .g = 1};
    static const struct kvm_segment data = {
        .selector = DATA_SELECTOR, .limit = ~0u, .type = 3, .present = 1, .s = 1, .db = 1, .g = 1};
    memcpy(gdt, descriptors, sizeof descriptors);

    struct kvm_sregs sregs;
    TRY(KVM_CALL(vcpu_fd, KVM_GET_SREGS, &sregs, error));
    sregs.gdt = (struct kvm_dtable){.base = LAYOUT_GDT, .limit = sizeof descriptors - 1};
    sregs.idt = (struct kvm_dtable){0};
    sregs.cs = code;
    sregs.ds = sregs.es = sregs.fs = sregs.gs = sregs.ss = data;
    sregs.cr0 = X86_CR0_PE | X86_CR0_ET | X86_CR0_NE | X86_CR0_PG;
    sregs.cr3 = LAYOUT_PAGE_TABLES;
    sregs.cr4 = X86_CR4_PAE;
    sregs.efer = EFER_LONG_MODE;
    TRY(KVM_CALL(vcpu_fd, KVM_SET_SREGS, &sregs, error));

    struct kvm_regs regs = {.rip = entry, .rsi = LAYOUT_BOOT_PARAMS, .rflags = X86_EFLAGS_FIXED};
    return KVM_CALL(vcpu_fd, KVM_SET_REGS, &regs, error);
}

static int do_as_firmware(int vcpu_fd, const struct cpuid *cpuid, struct error *error)
{
    /* Without this, Linux on Intel copies memory the slow way. */
    const struct msrs msrs = {
        .count = 1, .entries = {{.index = MSR_MISC_ENABLE, .data = MSR_MISC_ENABLE_FAST_STRINGS}}};
    TRY(msrs_write(vcpu_fd, &msrs, error));
    /* Linux sets the same value itself, but QEMU's emulated SVM does not let KVM see that. */
    struct kvm_xcrs xcrs = {.nr_xcrs = 1, .xcrs = {{.value = cpuid_xsave_components(cpuid)}}};
    return xcrs.xcrs[0].value ? KVM_CALL(vcpu_fd, KVM_SET_XCRS, &xcrs, error) : 0;
}

int arch_boot(struct vm *vm, const struct memory *memory, const struct boot *boot,
              struct error *error)
{
    const struct memory_region *last = &memory->regions[memory->region_count - 1];
    unsigned address_bits = cpuid_address_bits(&vm->processor.cpuid);
    if (address_bits < 64 && (last->guest_address + last->size - 1) >> address_bits)
        return fail(error, ERANGE, "this processor addresses only %s: give less --memory",
                    format_size(1ULL << address_bits).text);

    uint8_t *low = memory_at(memory, 0, LAYOUT_KERNEL_START);
    const char *own_words = cpuid_host_is_qemu() ? QEMU_CMDLINE : MACHINE_CMDLINE;
    TRY(boot_write_cmdline((char *)low + LAYOUT_CMDLINE, own_words, boot, error));
    TRY(write_device_tree((void *)(low + LAYOUT_DEVICE_TREE), vm->cpus, boot, error));
    write_boot_params((void *)(low + LAYOUT_BOOT_PARAMS), memory, boot);
    write_page_tables((void *)(low + LAYOUT_PAGE_TABLES));

    TRY(processor_apply(vm, error));
    int tsc_khz = KVM_CALL(vm->vcpu_fds[0], KVM_GET_TSC_KHZ, 0, error);
    TRY(tsc_khz);
    vm->processor.tsc_khz = (uint32_t)tsc_khz;
    for (unsigned i = 0; i < vm->cpus; i++)
        TRY(do_as_firmware(vm->vcpu_fds[i], &vm->processor.cpuid, error));
    /* The other vCPUs wait in KVM until the kernel starts them. */
    return enter_long_mode(vm->vcpu_fds[0], low + LAYOUT_GDT, boot->entry, error);
}
