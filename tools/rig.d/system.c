/* Turns a bare kernel into something that looks like the host. */
#include "rig.d/rig.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define ON_DEMAND "/dev/.modules"

static void make_folders(const char *path)
{
    char part[PATH_MAX];

    for (size_t end = 1, length = strlen(path); end <= length; end++) {
        if (path[end] != '/' && path[end] != '\0')
            continue;
        snprintf(part, sizeof(part), "%.*s", (int)end, path);
        require(access(part, F_OK) == 0 || mkdir(part, 0755) == 0, "create %s", part);
    }
}

static void mount_at(const char *path, const char *type, const char *source, unsigned long flags,
                     const char *options)
{
    make_folders(path);
    require(mount(source, path, type, flags, options) == 0, "mount %s on %s", source, path);
}

static void write_setting(const char *path, const char *value)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);

    require(fd >= 0 && write(fd, value, strlen(value)) > 0, "write %s", path);
    close(fd);
}

void system_start(void)
{
    glob_t modules;

    /* The names start with a number, so that each module follows those that it needs. */
    require(glob("/modules/*.ko", 0, NULL, &modules) == 0, "list the modules");
    for (char **path = modules.gl_pathv; *path; path++) {
        int fd = open(*path, O_RDONLY | O_CLOEXEC);

        require(fd >= 0 && syscall(SYS_finit_module, fd, "", 0) == 0, "load %s", *path);
        close(fd);
    }
    globfree(&modules);
    mount_at("/dev", "devtmpfs", "dev", 0, NULL);
}

/* Shows the host's files in `path`, and keeps changes in memory. */
static void mount_scratch(const char *path)
{
    mount_at("/dev/scratch", "tmpfs", "scratch", 0, "size=90%");
    make_folders("/dev/scratch/upper");
    make_folders("/dev/scratch/work");
    require(chmod("/dev/scratch/upper", 01777) == 0 && chdir(path) == 0, "prepare %s", path);
    mount_at(path, "overlay", "scratch", 0,
             "lowerdir=.,upperdir=/dev/scratch/upper,workdir=/dev/scratch/work,redirect_dir=on");
    require(umount2("/dev/scratch", MNT_DETACH) == 0 && rmdir("/dev/scratch") == 0,
            "hide the layers of %s", path);
}

static void mount_kernel_folders(void)
{
    static const char *const links[][2] = {{"/proc/self/fd", "/dev/fd"},
                                           {"/proc/self/fd/0", "/dev/stdin"},
                                           {"/proc/self/fd/1", "/dev/stdout"},
                                           {"/proc/self/fd/2", "/dev/stderr"}};

    mount_at("/proc", "proc", "proc", 0, NULL);
    mount_at("/sys", "sysfs", "sys", 0, NULL);
    mount_at("/sys/fs/cgroup", "cgroup2", "cgroup", 0, "nsdelegate");
    mount_at("/dev", "devtmpfs", "dev", 0, NULL);
    mount_at("/dev/pts", "devpts", "pts", 0, "mode=620,ptmxmode=666");
    mount_at("/dev/shm", "tmpfs", "shm", 0, "size=90%");
    for (size_t i = 0; i < sizeof(links) / sizeof(*links); i++)
        require(symlink(links[i][0], links[i][1]) == 0, "create %s", links[i][1]);
    require(chmod("/dev/kvm", 0666) == 0, "open up /dev/kvm");
    require(chmod("/dev/net/tun", 0666) == 0, "open up /dev/net/tun");
    write_setting("/sys/fs/cgroup/cgroup.subtree_control", "+memory +cpu +pids");
}

/* The host's own modules are for another kernel. */
static void offer_modules(int tree)
{
    make_folders(ON_DEMAND);
    require(move_mount(tree, "", AT_FDCWD, ON_DEMAND, MOVE_MOUNT_F_EMPTY_PATH) == 0,
            "mount " ON_DEMAND);
    close(tree);
    write_setting("/proc/sys/kernel/modprobe", ON_DEMAND "/modprobe");
}

static void mount_host(const struct spec *spec)
{
    char **scratch = spec_list(spec, "scratch"), **writable = spec_list(spec, "writable");
    char **programs = spec_list(spec, "programs");

    mount_at("/host", "virtiofs", "root", spec_number(spec, "readonly") ? MS_RDONLY : 0, NULL);
    int modules = open_tree(AT_FDCWD, "/modules/on-demand", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    /* After a plain chroot the kernel would refuse to create user namespaces. */
    require(chdir("/host") == 0 && mount(".", "/", NULL, MS_MOVE, NULL) == 0 && chroot(".") == 0,
            "enter the host's root");
    mount_kernel_folders();
    offer_modules(modules);
    for (char **path = programs; *path; path++)
        mount_at("/usr", NULL, *path, MS_BIND, NULL);
    for (char **path = scratch; *path; path++)
        mount_scratch(*path);
    for (size_t i = 0; writable[i]; i++) {
        char tag[32];

        snprintf(tag, sizeof(tag), "writable%zu", i);
        mount_at(writable[i], "virtiofs", tag, 0, NULL);
    }
    free(programs);
    free(scratch);
    free(writable);
}

static void raise_loopback(void)
{
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    require(fd >= 0 && ioctl(fd, SIOCSIFFLAGS, &request) == 0, "raise the loopback");
    close(fd);
}

void system_enter_host(const struct spec *spec)
{
    const char *name = spec_string(spec, "hostname");
    long long now = spec_number(spec, "time_ns");
    struct timespec time = {.tv_sec = now / 1000000000, .tv_nsec = now % 1000000000};

    require(clock_settime(CLOCK_REALTIME, &time) == 0, "set the clock");
    require(sethostname(name, strlen(name)) == 0, "set the host name");
    mount_host(spec);
    raise_loopback();
}
