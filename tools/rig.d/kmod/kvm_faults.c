/*
 * Makes the rig's KVM as slow, or as unwilling, as a real host's can be.
 *
 * Each setting is a number in a file in /proc/kvm_faults, which docs/rig.md describes. A function
 * of KVM's is probed only while a setting needs it, so with all at 0 nothing is in the way.
 */
#include <linux/fs.h>
#include <linux/kprobes.h>
#include <linux/kvm.h>
#include <linux/module.h>
#include <linux/proc_fs.h>
#include <linux/seq_file.h>
#include <linux/wait.h>

static atomic_t create_ms, teardown_ms, refused_ioctl, refusal_errno = ATOMIC_INIT(EINVAL);
static atomic_t creations_held, teardowns_held;

static DECLARE_WAIT_QUEUE_HEAD(setting_changed);
static DEFINE_MUTEX(settings_lock);

/* As on hardware, no signal cuts this short. A change of the setting does. */
static void hold(atomic_t *setting, atomic_t *held)
{
    unsigned ms = atomic_read(setting);

    if (ms == 0)
        return;
    atomic_inc(held);
    wait_event_hrtimeout(setting_changed, atomic_read(setting) != ms, ms_to_ktime(ms));
    atomic_dec(held);
}

static long faulty_ioctl(struct file *file, unsigned request, unsigned long argument)
{
    long status;

    if (request != 0 && request == atomic_read(&refused_ioctl))
        return -atomic_read(&refusal_errno);
    if (request == KVM_CREATE_VM)
        hold(&create_ms, &creations_held);
    status = file->f_op->unlocked_ioctl(file, request, argument);
    barrier(); /* no tail call: divert knows us by the return address */
    return status;
}

static int slow_release(struct inode *inode, struct file *file)
{
    int status;

    hold(&teardown_ms, &teardowns_held);
    status = file->f_op->release(inode, file);
    barrier();
    return status;
}

struct diversion {
    const char *function;
    void *stand_in;
    atomic_t *needed_by[2];
    struct kprobe probe;
    bool is_on;
};

static struct diversion diversions[] = {
    {"kvm_dev_ioctl", faulty_ioctl, {&refused_ioctl, &create_ms}},
    {"kvm_vm_ioctl", faulty_ioctl, {&refused_ioctl}},
    {"kvm_vcpu_ioctl", faulty_ioctl, {&refused_ioctl}},
    {"kvm_vm_release", slow_release, {&teardown_ms}},
};

/* A probe's handler may not sleep, so it sends the call to a function that may. */
static int divert(struct kprobe *probe, struct pt_regs *registers)
{
    const struct diversion *diversion = container_of(probe, struct diversion, probe);
#ifdef CONFIG_ARM64
    unsigned long caller = registers->regs[30]; /* the link register */
#else
    unsigned long caller = regs_get_kernel_stack_nth(registers, 0);
#endif

    if (within_module(caller, THIS_MODULE))
        return 0;
    instruction_pointer_set(registers, (unsigned long)diversion->stand_in);
    return 1;
}

static int update(struct diversion *diversion)
{
    bool is_needed = atomic_read(diversion->needed_by[0]) ||
                     (diversion->needed_by[1] && atomic_read(diversion->needed_by[1]));
    int status = 0;

    if (is_needed && !diversion->is_on) {
        diversion->probe =
            (struct kprobe){.symbol_name = diversion->function, .pre_handler = divert};
        status = register_kprobe(&diversion->probe);
    } else if (!is_needed && diversion->is_on) {
        unregister_kprobe(&diversion->probe);
    }
    diversion->is_on = is_needed && status == 0;
    return status;
}

static ssize_t write_number(struct file *file, const char __user *text, size_t size, loff_t *offset)
{
    atomic_t *setting = pde_data(file_inode(file));
    unsigned value, i;
    int status = kstrtouint_from_user(text, size, 0, &value);

    if (status < 0)
        return status;
    if (setting == &refusal_errno && (value == 0 || value > MAX_ERRNO))
        return -ERANGE;
    mutex_lock(&settings_lock);
    atomic_set(setting, value);
    wake_up_all(&setting_changed);
    for (i = 0; i < ARRAY_SIZE(diversions) && status == 0; i++)
        status = update(&diversions[i]);
    mutex_unlock(&settings_lock);
    return status < 0 ? status : size;
}

static int show_number(struct seq_file *file, void *unused)
{
    seq_printf(file, "%u\n", atomic_read((atomic_t *)file->private));
    return 0;
}

static int open_number(struct inode *inode, struct file *file)
{
    return single_open(file, show_number, pde_data(inode));
}

static const struct proc_ops setting_operations = {
    .proc_open = open_number,
    .proc_read = seq_read,
    .proc_write = write_number,
    .proc_lseek = seq_lseek,
    .proc_release = single_release,
};

static int __init kvm_faults_init(void)
{
    struct proc_dir_entry *folder = proc_mkdir("kvm_faults", NULL);

    /* The rig's command may be any user's. */
#define SETTING(name) proc_create_data(#name, 0666, folder, &setting_operations, &name)
#define COUNT(name) proc_create_single_data(#name, 0444, folder, show_number, &name)
    if (folder && SETTING(create_ms) && SETTING(teardown_ms) && SETTING(refused_ioctl) &&
        SETTING(refusal_errno) && COUNT(creations_held) && COUNT(teardowns_held))
        return 0;
    proc_remove(folder);
    return -ENOMEM;
}

module_init(kvm_faults_init);
MODULE_DESCRIPTION("Delays and refusals in KVM, for tests");
/* The kernel offers kprobes only to modules that are compatible with its licence. */
MODULE_LICENSE("Dual MIT/GPL");
