/*
 * Keeps QEMU from running the code that a page held before a file was read into it.
 *
 * QEMU drops its translation of a page when the emulated CPU writes there. It does not see the
 * writes of virtiofsd, which is another process. So the CPU clears each page that is to be filled.
 */
#include <linux/fs.h>
#include <linux/highmem.h>
#include <linux/kprobes.h>
#include <linux/magic.h>
#include <linux/module.h>

static int before_caching(struct kprobe *probe, struct pt_regs *registers)
{
    const struct address_space *mapping = (void *)regs_get_kernel_argument(registers, 0);
    struct folio *folio = (void *)regs_get_kernel_argument(registers, 1);

    if (mapping->host->i_sb->s_magic == FUSE_SUPER_MAGIC)
        folio_zero_range(folio, 0, folio_size(folio));
    return 0;
}

static struct kprobe probe = {.symbol_name = "__filemap_add_folio", .pre_handler = before_caching};

static int __init fresh_code_init(void)
{
    return register_kprobe(&probe);
}

module_init(fresh_code_init);
MODULE_DESCRIPTION("Works around QEMU's stale translations of files from virtiofs");
/* The kernel offers kprobes only to modules that are compatible with its licence. */
MODULE_LICENSE("Dual MIT/GPL");
