#include "mayfly/isolation/scratch_disk.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>

#include "mayfly/common/program.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

#define BLOCK_BYTES 4096
#define INODE_BYTES 256
#define BYTES_PER_INODE (16 * KIB)
#define MIN_INODES 2048

int scratch_disk_make(uint64_t bytes, struct error *error)
{
    struct path mke2fs;
    TRY(program_find("mke2fs", "e2fsprogs", &mke2fs, error));

    /* ext4 keeps back 2%, up to 16 MiB, and two bitmaps for each 128 MiB. */
    uint64_t inodes = MAX(bytes / BYTES_PER_INODE, MIN_INODES);
    uint64_t overhead = inodes * INODE_BYTES + MIN(bytes / 48, 16 * MIB) + bytes / 4096 + 256 * KIB;
    AUTO_CLOSE int fd = memfd_create("mayfly-disk", MFD_CLOEXEC);
    if (fd < 0 || ftruncate(fd, (off_t)roundup(bytes + overhead, BLOCK_BYTES)) < 0)
        return fail_errno(error, "cannot make the job's disk");

    char inode_count[24];
    snprintf(inode_count, sizeof inode_count, "%" PRIu64, inodes);
    /* Nothing on the disk has to survive a crash, so it has no journal and no spare superblock.
     * Features are named, so that the host's mke2fs.conf does not choose them. */
    static const char features[] = "none,extent,flex_bg,filetype,dir_index,dir_nlink,ext_attr,"
                                   "large_file,huge_file,extra_isize,sparse_super2,uninit_bg";
    static const char extended[] = "nodiscard,num_backup_sb=0,assume_storage_prezeroed=1";
    const char *const argv[] = {
        mke2fs.text, "-qF", "-m0",    "-b4096", "-I256",  "-N",
        inode_count, "-O",  features, "-E",     extended, PROGRAM_PASSED_FILE,
        NULL,
    };
    TRY(program_run(argv, fd, error));
    return take_fd(&fd);
}
