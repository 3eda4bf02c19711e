#include "guest/init/boot.h"

#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "guest/init/engine_storage.h"
#include "vmm/base/cleanup.h"

#define IMAGE_DEVICE "/dev/vda"
#define SCRATCH_DEVICE "/dev/vdb"

/* No background work, which every clone would repeat, and no care for a loss of power. */
#define SCRATCH_OPTIONS "noinit_itable,no_prefetch_block_bitmaps,nobarrier,noauto_da_alloc"
#define OVERLAY_OPTIONS "lowerdir=/image,upperdir=/scratch/upper,workdir=/scratch/work"

bool boot_is_expected(void)
{
    struct statfs root;
    return getpid() == 1 && statfs("/", &root) == 0 &&
           (root.f_type == RAMFS_MAGIC || root.f_type == TMPFS_MAGIC) &&
           access("/init", X_OK) == 0 && access("/proc", F_OK) < 0;
}

static int make_folder(const char *path, struct error *error)
{
    if (mkdir(path, 0755) < 0 && errno != EEXIST)
        return fail_errno(error, "cannot create %s", path);
    return 0;
}

static int mount_at(const char *path, const char *source, const char *type, unsigned long flags,
                    const char *options, struct error *error)
{
    TRY(make_folder(path, error));
    if (mount(source, path, type, flags, options) < 0)
        return fail_errno(error, "cannot mount %s as %s", source, type);
    return 0;
}

int boot_mount_root(struct error *error)
{
    umask(0);
    TRY(mount_at("/dev", "devtmpfs", "devtmpfs", MS_NOSUID, NULL, error));
    TRY(mount_at("/image", IMAGE_DEVICE, "erofs", MS_RDONLY, NULL, error));
    TRY(mount_at("/scratch", SCRATCH_DEVICE, "ext4", MS_NOATIME, SCRATCH_OPTIONS, error));
    TRY(make_folder("/scratch/upper", error));
    TRY(make_folder("/scratch/work", error));
    TRY(mount_at("/merged", "overlay", "overlay", MS_NOATIME, OVERLAY_OPTIONS, error));
    struct engine_storage storage;
    if (chdir("/scratch") < 0)
        return fail_errno(error, "cannot enter the scratch disk");
    engine_storage_take(&storage);

    /* The overlay keeps its own hold on its layers. */
    if (umount2("/image", MNT_DETACH) < 0 || umount2("/scratch", MNT_DETACH) < 0 ||
        umount2("/dev", MNT_DETACH) < 0)
        return fail_errno(error, "cannot detach the root's layers");

    /* After a chroot alone, the kernel would refuse to create user namespaces. */
    if (chdir("/merged") < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0 ||
        chdir("/") < 0)
        return fail_errno(error, "cannot switch to the new root");
    engine_storage_mount(&storage);
    return 0;
}
