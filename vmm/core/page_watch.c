#include "vmm/core/page_watch.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "vmm/base/cleanup.h"
#include "vmm/common/file.h"

#define PAGE ((uint64_t)MEMORY_PAGE_SIZE)
#define ENTRY_PRESENT (1ull << 63)
#define ENTRY_OF_FILE (1ull << 61)
#define ENTRY_EXCLUSIVE (1ull << 56)

#ifndef UFFD_FEATURE_WP_ASYNC
#define UFFD_FEATURE_WP_ASYNC (1 << 15)
#endif

int page_watch_open(struct error *error)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3], fewer[ARRAY_LENGTH(held)];
    if (syscall(SYS_capget, &header, held) < 0)
        return fail_errno(error, "cannot read the monitor's capabilities");
    for (size_t i = 0; i < ARRAY_LENGTH(held); i++)
        fewer[i] = held[i];
    fewer[CAP_TO_INDEX(CAP_SYS_ADMIN)].effective &= ~CAP_TO_MASK(CAP_SYS_ADMIN);
    AUTO_CLOSE int fd = -1;
    if (syscall(SYS_capset, &header, fewer) < 0 ||
        (fd = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC)) < 0 ||
        syscall(SYS_capset, &header, held) < 0)
        return fail_errno(error, "--watch-pages cannot open /proc/self/pagemap");
    return take_fd(&fd);
}

/* Linux maps no neighbours in memory that is registered for write protection. None is ever
 * protected, and the descriptor stays open only so that the registration lasts. */
void page_watch_begin(const struct ram *ram)
{
    AUTO_CLOSE int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
    struct uffdio_api api = {.api = UFFD_API, .features = UFFD_FEATURE_WP_ASYNC};
    struct uffdio_register all = {.range = {(uintptr_t)ram->host, ram->size},
                                  .mode = UFFDIO_REGISTER_MODE_WP};
    if (fd >= 0 && ioctl(fd, UFFDIO_API, &api) == 0 && ioctl(fd, UFFDIO_REGISTER, &all) == 0)
        take_fd(&fd);
}

static void add_page(struct page_list *list, uint32_t page, bool is_written)
{
    struct page_run *last = &list->runs[MAX(list->count, 1) - 1];
    if (list->count > 0 && last->first + last->count == page && last->is_written == is_written)
        last->count++;
    else if (list->count < PAGE_LIST_MAX_RUNS)
        list->runs[list->count++] = (struct page_run){page, 1, is_written};
}

int page_watch_list(int fd, const struct ram *ram, struct page_list *list, struct error *error)
{
    uint64_t entries[4096], pages = ram->size / PAGE, total = 0;
    list->count = 0;
    for (uint64_t first = 0; first < pages; first += ARRAY_LENGTH(entries)) {
        size_t count = MIN(ARRAY_LENGTH(entries), pages - first);
        if (file_read_at(fd, entries, count * sizeof *entries,
                         ((uintptr_t)ram->host / PAGE + first) * sizeof *entries) < 0)
            return fail_errno(error, "cannot read the monitor's page tables");
        for (size_t i = 0; i < count; i++)
            if ((entries[i] & ENTRY_PRESENT) && total++ < PAGE_LIST_MAX_PAGES)
                add_page(list, (uint32_t)(first + i),
                         (entries[i] & (ENTRY_OF_FILE | ENTRY_EXCLUSIVE)) == ENTRY_EXCLUSIVE);
    }
    return 0;
}
