#include "mayfly/isolation/host_report.h"

#include <fcntl.h>
#include <linux/kvm.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <time.h>

#include "mayfly/common/version.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#ifndef KVM_CAP_PRE_FAULT_MEMORY
#define KVM_CAP_PRE_FAULT_MEMORY 236
#endif

/* A wait for an RCU period takes longer than this, and a creation without one far less. */
#define MAX_CREATION_SLEEP_NS (5 * NS_PER_MS)
#define CREATION_SAMPLES 3
/* The kernel keeps its slow path for a period after each use, which would hide the next wait. */
#define CREATION_PAUSE_MS 100

struct cpu_field {
    char text[4096];
};

/* Of the first processor. Empty if it has no such line. */
static struct cpu_field cpu_field(const char *name)
{
    struct cpu_field field = {""};
    FILE *file = fopen("/proc/cpuinfo", "re");
    AUTO_FREE char *line = NULL;
    for (size_t capacity = 0; file && !field.text[0] && getline(&line, &capacity, file) > 1;)
        if (strncmp(line, name, strlen(name)) == 0)
            sscanf(line + strlen(name), " : %4095[^\n]", field.text);
    if (file)
        fclose(file);
    return field;
}

void host_report_describe(struct findings *findings)
{
    struct utsname host = {0};
    uname(&host);
    findings_add(findings, "host: mayfly", true, MAYFLY_VERSION);
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    if (cpu_field("CPU part").text[0])
        findings_add(findings, "host: cpu", true,
                     "implementer %s, part %s, variant %s, revision %s, %ld online",
                     cpu_field("CPU implementer").text, cpu_field("CPU part").text,
                     cpu_field("CPU variant").text, cpu_field("CPU revision").text, online);
    else
        findings_add(findings, "host: cpu", true,
                     "%s (%s, family %s, model %s, stepping %s, microcode %s), %ld online",
                     cpu_field("model name").text, cpu_field("vendor_id").text,
                     cpu_field("cpu family").text, cpu_field("model").text,
                     cpu_field("stepping").text, cpu_field("microcode").text, online);
    findings_add(findings, "host: kernel", true, "%s %s %s %s", host.sysname, host.release,
                 host.version, host.machine);
}

static int64_t thread_cpu_ns(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * NS_PER_SECOND + used.tv_nsec;
}

/* The least of a few tries, since waiting for a busy CPU looks like sleep too. */
static int64_t creation_sleep_ns(int kvm)
{
    int64_t min_ns = INT64_MAX;
    for (int i = 0; i < CREATION_SAMPLES; i++) {
        poll(NULL, 0, CREATION_PAUSE_MS);
        int64_t before_ns = monotonic_ns() - thread_cpu_ns();
        AUTO_CLOSE int vm = TEMP_FAILURE_RETRY(ioctl(kvm, KVM_CREATE_VM, 0));
        if (vm < 0)
            return -errno;
        int64_t slept_ns = monotonic_ns() - thread_cpu_ns() - before_ns;
        min_ns = MIN(min_ns, MAX(slept_ns, 0));
    }
    return min_ns;
}

static void check_creation(int kvm, struct findings *findings)
{
    const char *name = "speed: creating a VM";
    int64_t slept_ns = creation_sleep_ns(kvm);
    if (slept_ns < 0)
        findings_add(findings, name, false, "KVM_CREATE_VM: %s", strerror((int)-slept_ns));
    else if (slept_ns <= MAX_CREATION_SLEEP_NS)
        findings_add(findings, name, true, "KVM_CREATE_VM does not wait");
    else
        findings_add(findings, name, false,
                     "KVM_CREATE_VM waits for %.0f ms, as kernels do that move a thread between "
                     "cgroups in it: use a newer "
                     "kernel, or `mount -o remount,favordynmods /sys/fs/cgroup`",
                     (double)slept_ns / NS_PER_MS);
}

static void judge(struct findings *findings, const char *name, bool ok, const char *if_ok,
                  const char *if_not)
{
    findings_add(findings, name, ok, "%s", ok ? if_ok : if_not);
}

static bool is_turned_off(const char *parameter)
{
    char text[8];
    return read_small_file(AT_FDCWD, parameter, text, sizeof text) > 0 &&
           (text[0] == 'N' || text[0] == '0');
}

static bool is_remote(const char *folder)
{
    struct statfs disk;
    return statfs(folder, &disk) == 0 &&
           (disk.f_type == NFS_SUPER_MAGIC || disk.f_type == FUSE_SUPER_MAGIC ||
            disk.f_type == V9FS_MAGIC || disk.f_type == SMB2_SUPER_MAGIC ||
            disk.f_type == CEPH_SUPER_MAGIC);
}

void host_report_speed(const struct places *places, struct findings *findings)
{
    AUTO_CLOSE int kvm = open("/dev/kvm", O_RDWR | O_CLOEXEC);
    judge(findings, "speed: nested paging",
          !is_turned_off("/sys/module/kvm_intel/parameters/ept") &&
              !is_turned_off("/sys/module/kvm_amd/parameters/npt"),
          "on",
          "off, so KVM keeps shadow page tables: load kvm_intel with ept=1, or kvm_amd with npt=1");
    judge(findings, "speed: mapping ahead",
          ioctl(kvm, KVM_CHECK_EXTENSION, KVM_CAP_PRE_FAULT_MEMORY) > 0,
          "KVM maps a clone's working set before it runs",
          "KVM lacks KVM_PRE_FAULT_MEMORY, so each page that a job first touches costs a VM exit: "
          "use Linux 6.11 or later on x86-64. Linux 6.12 lacks it on arm64");
    check_creation(kvm, findings);
    judge(findings, "speed: hypervisor", !strstr(cpu_field("flags").text, " hypervisor"), "none",
          "this host is itself a virtual machine, where each VM exit costs many times more: use a "
          "bare-metal host");
    judge(findings, "speed: state folder", !is_remote(places->state.text), "local",
          "it is on a network or FUSE file system, through which templates are read: set "
          "MAYFLY_HOME to a local folder");
}
