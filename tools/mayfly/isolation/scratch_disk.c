#include "mayfly/isolation/scratch_disk.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

/* It needs the types of the headers above. */
#include <ext2fs/ext2fs.h>
#include <sodium/randombytes.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

#define BLOCK_BITS 12
#define BLOCK_BYTES (1U << BLOCK_BITS)
#define INODE_BYTES 256
#define BYTES_PER_INODE (16 * KIB)
#define MIN_INODES 2048
#define FLEX_GROUP_BITS 4

static void free_file_system(ext2_filsys *fs)
{
    if (*fs)
        ext2fs_free(*fs);
}

/* Nothing on the disk has to survive a crash, so it has no journal and no spare superblock. */
static errcode_t lay_out(int fd, uint64_t blocks, uint64_t inodes, ext2_filsys *fs)
{
    struct ext2_super_block wanted = {
        .s_rev_level = EXT2_DYNAMIC_REV,
        .s_log_block_size = BLOCK_BITS - EXT2_MIN_BLOCK_LOG_SIZE,
        .s_blocks_count = blocks,
        .s_inodes_count = inodes,
        .s_inode_size = INODE_BYTES,
        .s_log_groups_per_flex = FLEX_GROUP_BITS,
        .s_feature_compat = EXT2_FEATURE_COMPAT_EXT_ATTR | EXT2_FEATURE_COMPAT_DIR_INDEX |
                            EXT4_FEATURE_COMPAT_SPARSE_SUPER2,
        .s_feature_incompat = EXT2_FEATURE_INCOMPAT_FILETYPE | EXT3_FEATURE_INCOMPAT_EXTENTS |
                              EXT4_FEATURE_INCOMPAT_FLEX_BG,
        .s_feature_ro_compat = EXT2_FEATURE_RO_COMPAT_LARGE_FILE |
                               EXT4_FEATURE_RO_COMPAT_HUGE_FILE | EXT4_FEATURE_RO_COMPAT_GDT_CSUM |
                               EXT4_FEATURE_RO_COMPAT_DIR_NLINK |
                               EXT4_FEATURE_RO_COMPAT_EXTRA_ISIZE,
    };
    /* The library takes a descriptor's number as its name, and closes it. */
    char name[16];
    snprintf(name, sizeof name, "%d", fd);
    return ext2fs_initialize(name, EXT2_FLAG_64BITS, &wanted, unixfd_io_manager, fs)
               ?: ext2fs_allocate_tables(*fs);
}

/* Takes `fd` over. */
static errcode_t format(int fd, uint64_t blocks, uint64_t inodes)
{
    CLEANUP(free_file_system) ext2_filsys fs = NULL;
    errcode_t code = lay_out(fd, blocks, inodes, &fs);
    if (code)
        return code;
    struct ext2_super_block *super = fs->super;
    randombytes_buf(super->s_uuid, sizeof super->s_uuid);
    randombytes_buf(super->s_hash_seed, sizeof super->s_hash_seed);
    super->s_def_hash_version = EXT2_HASH_HALF_MD4;
    super->s_default_mount_opts = EXT2_DEFM_XATTR_USER | EXT2_DEFM_ACL;
    super->s_max_mnt_count = -1;
    super->s_overhead_clusters = ext2fs_blocks_count(super) - ext2fs_free_blocks_count(super);
    /* A new file reads as zeros, so nobody has to clear the inode tables. */
    for (dgrp_t group = 0; group < fs->group_desc_count; group++)
        ext2fs_bg_flags_set(fs, group, EXT2_BG_INODE_ZEROED);
    for (ext2_ino_t reserved = 1; reserved < EXT2_FIRST_INODE(super); reserved++)
        if (reserved != EXT2_ROOT_INO)
            ext2fs_inode_alloc_stats2(fs, reserved, +1, 0);
    return ext2fs_mkdir(fs, EXT2_ROOT_INO, EXT2_ROOT_INO, NULL)
               ?: ext2fs_mkdir(fs, EXT2_ROOT_INO, 0, "lost+found")
               ?: ext2fs_set_gdt_csum(fs)
               ?: ext2fs_close_free(&fs);
}

int scratch_disk_make(uint64_t bytes, struct error *error)
{
    /* ext4 keeps back 2%, up to 16 MiB, and two bitmaps for each 128 MiB. */
    uint64_t inodes = MAX(bytes / BYTES_PER_INODE, MIN_INODES);
    uint64_t overhead = inodes * INODE_BYTES + MIN(bytes / 48, 16 * MIB) + bytes / 4096 + 256 * KIB;
    uint64_t blocks = howmany(bytes + overhead, BLOCK_BYTES);
    AUTO_CLOSE int fd = memfd_create("mayfly-disk", MFD_CLOEXEC);
    int copy;
    if (fd < 0 || ftruncate(fd, (off_t)(blocks * BLOCK_BYTES)) < 0 ||
        (copy = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0)
        return fail_errno(error, "cannot make the job's disk");
    errcode_t code = format(copy, blocks, inodes);
    if (code) {
        initialize_ext2_error_table();
        return fail(error, EIO, "cannot format the job's disk: %s", error_message(code));
    }
    return take_fd(&fd);
}
