/*
 * Lets flock wait on the host's files.
 *
 * virtiofsd serves only LOCK_NB, and answers every other flock, unlocking included, with
 * EOPNOTSUPP. So the rig's kernel does the waiting: it asks with LOCK_NB until it has the lock.
 */
#include <linux/delay.h>
#include <linux/fs.h>
#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/version.h>

#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 9, 0)
#include <linux/filelock.h>
#define LOCK_FLAGS(lock) ((lock)->c.flc_flags)
#else
#define LOCK_FLAGS(lock) ((lock)->fl_flags)
#endif

#define RETRY_MILLISECONDS 20

static int flock_by_retrying(struct file *file, int command, struct file_lock *lock)
{
    int status;

    LOCK_FLAGS(lock) &= ~FL_SLEEP;
    while ((status = file->f_op->flock(file, F_SETLK, lock)) == -EAGAIN)
        if (msleep_interruptible(RETRY_MILLISECONDS))
            return -ERESTARTSYS;
    return status;
}

static int divert_if_waiting(struct kprobe *probe, struct pt_regs *registers)
{
    const struct file_lock *lock = (void *)regs_get_kernel_argument(registers, 2);

    if (!(LOCK_FLAGS(lock) & FL_SLEEP))
        return 0;
    instruction_pointer_set(registers, (unsigned long)flock_by_retrying);
    return 1;
}

static struct kprobe probe = {.symbol_name = "fuse_file_flock", .pre_handler = divert_if_waiting};

static int __init flock_wait_init(void)
{
    return register_kprobe(&probe);
}

module_init(flock_wait_init);
MODULE_DESCRIPTION("Waiting flock on virtiofs");
/* The kernel offers kprobes only to modules that are compatible with its licence. */
MODULE_LICENSE("Dual MIT/GPL");
