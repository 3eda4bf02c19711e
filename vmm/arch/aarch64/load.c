/* Loads an Image: Documentation/arch/arm64/booting.rst in Linux's source. */
#include <string.h>

#include "vmm/arch/arch.h"
#include "vmm/base/cleanup.h"
#include "vmm/common/file.h"

#define FLAG_BIG_ENDIAN 1

struct image_header {
    uint32_t code[2];
    uint64_t text_offset;
    uint64_t image_size; /* in memory */
    uint64_t flags;
    uint64_t reserved[3];
    char magic[4];
};

int arch_load_kernel(const struct memory_region *low, int fd, uint64_t *entry, uint64_t *end,
                     struct error *error)
{
    struct image_header header;
    int64_t size = file_size(fd);
    if (size < 0)
        return fail_errno(error, "cannot read the kernel");
    if (file_read_at(fd, &header, sizeof header, 0) < 0 ||
        memcmp(header.magic, "ARM\x64", sizeof header.magic) != 0 ||
        (header.flags & FLAG_BIG_ENDIAN))
        return fail(error, ENOEXEC,
                    "the kernel is for another processor, or is not an uncompressed Image: give "
                    "one for " LAYOUT_NAME);
    if (header.image_size < (uint64_t)size || header.text_offset >= LAYOUT_KERNEL_START)
        return fail(error, ENOEXEC, KERNEL_DAMAGED);

    *entry = LAYOUT_KERNEL_START + header.text_offset;
    struct memory only_low = {.regions = {*low}, .region_count = 1};
    void *place = memory_at(&only_low, *entry, header.image_size);
    if (!place)
        return fail(error, ENOMEM, "the kernel does not fit in the guest: give more --memory");
    *end = *entry + header.image_size;
    if (file_read_at(fd, place, (size_t)size, 0) < 0)
        return fail_errno(error, "cannot read the kernel");
    return 0;
}
