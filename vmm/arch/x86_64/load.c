/* Loads a vmlinux, which is an ELF file. */
#include <gelf.h>

#include "vmm/arch/arch.h"
#include "vmm/base/cleanup.h"
#include "vmm/common/file.h"

#define MAX_SEGMENTS 64

static void end_elf(Elf **elf)
{
    elf_end(*elf);
}

static int load_segment(const struct memory_region *low, int fd, const GElf_Phdr *segment,
                        struct error *error)
{
    if (segment->p_filesz > segment->p_memsz)
        return fail(error, ENOEXEC, KERNEL_DAMAGED);
    if (segment->p_paddr < LAYOUT_KERNEL_START)
        return fail(error, ENOEXEC, "the kernel is an ELF file but not Linux: give a vmlinux");
    struct memory only_low = {.regions = {*low}, .region_count = 1};
    void *place = memory_at(&only_low, segment->p_paddr, segment->p_memsz);
    if (!place)
        return fail(error, ENOMEM, "the kernel does not fit in the guest: give more --memory");
    int status = file_read_at(fd, place, segment->p_filesz, segment->p_offset);
    if (status == -ENODATA || status == -EINVAL)
        return fail(error, ENOEXEC, KERNEL_DAMAGED);
    return status < 0 ? fail_errno(error, "cannot read the kernel") : 0;
}

int arch_load_kernel(const struct memory_region *low, int fd, uint64_t *entry, uint64_t *end,
                     struct error *error)
{
    elf_version(EV_CURRENT);
    CLEANUP(end_elf) Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    GElf_Ehdr header;
    if (!elf || elf_kind(elf) != ELF_K_ELF || !gelf_getehdr(elf, &header))
        return fail(error, ENOEXEC,
                    "the kernel is not an ELF file: give an uncompressed vmlinux, not a bzImage");
    if (gelf_getclass(elf) != ELFCLASS64 || header.e_machine != LAYOUT_ELF_MACHINE)
        return fail(error, ENOEXEC,
                    "the kernel is for another processor: give one for " LAYOUT_NAME);
    if (header.e_phnum > MAX_SEGMENTS)
        return fail(error, ENOEXEC, KERNEL_DAMAGED);

    bool holds_entry = false;
    for (int i = 0; i < header.e_phnum; i++) {
        GElf_Phdr segment;
        if (!gelf_getphdr(elf, i, &segment))
            return fail(error, ENOEXEC, KERNEL_DAMAGED);
        if (segment.p_type != PT_LOAD || segment.p_memsz == 0)
            continue;
        TRY(load_segment(low, fd, &segment, error));
        holds_entry |= header.e_entry - segment.p_paddr < segment.p_filesz;
        *end = MAX(*end, segment.p_paddr + segment.p_memsz);
    }
    if (!holds_entry)
        return fail(error, ENOEXEC, "the kernel's entry point is not in it: give a vmlinux");
    *entry = header.e_entry;
    return 0;
}
