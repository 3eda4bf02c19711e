#include "vmm/core/kernel.h"

#include "vmm/base/cleanup.h"
#include "vmm/common/file.h"

/* As high as it can go, which leaves the kernel room to grow. */
static int load_initrd(const struct memory_region *low, int fd, uint64_t kernel_end,
                       struct boot *boot, struct error *error)
{
    int64_t size = file_size(fd);
    if (size < 0)
        return fail_errno(error, "cannot read the initial RAM disk");
    uint64_t room = roundup((uint64_t)size, MEMORY_PAGE_SIZE);
    uint64_t top = low->guest_address + low->size;
    if (room > top - kernel_end)
        return fail(error, ENOMEM,
                    "the initial RAM disk does not fit in the guest: give more --memory");
    boot->initrd_address = top - room;
    boot->initrd_size = (uint64_t)size;
    if (file_read_at(fd, low->host + (low->size - room), (size_t)size, 0) < 0)
        return fail_errno(error, "cannot read the initial RAM disk");
    return 0;
}

int kernel_load(const struct memory *memory, int kernel_fd, int initrd_fd, struct boot *boot,
                struct error *error)
{
    const struct memory_region *low = &memory->regions[0];
    uint64_t kernel_end = 0;
    TRY(arch_load_kernel(low, kernel_fd, &boot->entry, &kernel_end, error));
    return initrd_fd < 0 ? 0 : load_initrd(low, initrd_fd, kernel_end, boot, error);
}
