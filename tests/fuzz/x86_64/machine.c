#include "tests/fuzz/machine.h"

#include <string.h>

#define TSC_KHZ 1000000

struct kernel {
    Elf64_Ehdr header;
    Elf64_Phdr segments[2];
    uint8_t code[16];
};

static const struct kernel valid = {
    .header = {.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
               .e_type = ET_EXEC,
               .e_machine = LAYOUT_ELF_MACHINE,
               .e_version = EV_CURRENT,
               .e_entry = LAYOUT_KERNEL_START,
               .e_phoff = offsetof(struct kernel, segments),
               .e_ehsize = sizeof(Elf64_Ehdr),
               .e_phentsize = sizeof(Elf64_Phdr),
               .e_phnum = 2},
    .segments = {{.p_type = PT_LOAD,
                  .p_offset = offsetof(struct kernel, code),
                  .p_paddr = LAYOUT_KERNEL_START,
                  .p_filesz = sizeof valid.code,
                  .p_memsz = sizeof valid.code},
                 {.p_type = PT_LOAD,
                  .p_paddr = LAYOUT_KERNEL_START + 4 * KIB,
                  .p_filesz = 64,
                  .p_memsz = 8 * KIB}},
};

size_t sample_kernel(uint8_t kernel[SAMPLE_KERNEL_MAX])
{
    memcpy(kernel, &valid, sizeof valid);
    return sizeof valid;
}

struct processor sample_processor(void)
{
    return (struct processor){
        .tsc_khz = TSC_KHZ,
        .cpuid.count = 4,
        .cpuid.entries = {{0},
                          {.function = 1, .ecx = 1},
                          {.function = 4},
                          {.function = 0xd, .index = 2}},
    };
}

int sample_kvm_call(unsigned long request, void *argument)
{
    if (request == KVM_GET_MSRS || request == KVM_SET_MSRS)
        return (int)((const struct kvm_msrs *)argument)->nmsrs;
    return request == KVM_GET_TSC_KHZ ? TSC_KHZ : 0;
}
