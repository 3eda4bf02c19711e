#include "guest/init/process_tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define ENDING_TIMEOUT_NS (10 * NS_PER_SECOND)
#define ENDING_PAUSE_US 1000

/* The mark is a limit that no kernel enforces, set far beyond any use. */
#define MARK_RESOURCE RLIMIT_RSS
#define FIRST_MARK (1ULL << 62)

/* The fields of /proc/PID/stat, as proc(5) numbers them. */
enum {
    FIELD_PARENT = 4,
    FIELD_GROUP = 5,
    FIELD_FIRST_TIME = 14,
    FIELD_LAST_TIME = 17,
    FIELD_RESIDENT = 24,
};

struct member {
    pid_t pid;
    pid_t parent;
    pid_t group;
    bool is_zombie;
    uint64_t ticks;
    uint64_t pages;
};

struct process_list {
    struct member *members;
    size_t count;
};

static bool read_member(int proc, const char *name, struct member *member)
{
    char path[32], text[1024];
    *member = (struct member){.pid = (pid_t)strtol(name, NULL, 10)};
    snprintf(path, sizeof path, "%d/stat", member->pid);
    if (member->pid <= 1 || read_small_file(proc, path, text, sizeof text) <= 0)
        return false;
    /* The name, which comes before, is the job's to choose. */
    char *next = strrchr(text, ')');
    if (!next || strlen(next) < strlen(") S "))
        return false;
    member->is_zombie = next[2] == 'Z';
    next += strlen(") S");
    for (int field = FIELD_PARENT; field <= FIELD_RESIDENT; field++) {
        uint64_t value = strtoull(next, &next, 10);
        if (field == FIELD_PARENT)
            member->parent = (pid_t)value;
        else if (field == FIELD_GROUP)
            member->group = (pid_t)value;
        else if (field >= FIELD_FIRST_TIME && field <= FIELD_LAST_TIME)
            member->ticks += value;
        else if (field == FIELD_RESIDENT)
            member->pages = value;
    }
    return true;
}

static struct process_list count_everyone(void)
{
    struct process_list census = {0};
    size_t capacity = 0;
    DIR *proc = opendir("/proc");
    for (const struct dirent *entry; proc && (entry = readdir(proc));) {
        if (census.count == capacity) {
            capacity = MAX(64, 2 * capacity);
            struct member *grown = reallocarray(census.members, capacity, sizeof *grown);
            if (!grown)
                break;
            census.members = grown;
        }
        census.count += read_member(dirfd(proc), entry->d_name, &census.members[census.count]);
    }
    if (proc)
        closedir(proc);
    return census;
}

static bool has_mark(pid_t pid, uint64_t mark)
{
    struct rlimit limit;
    return prlimit(pid, MARK_RESOURCE, NULL, &limit) == 0 && limit.rlim_max == mark;
}

/* Moves the children of `parent` from among the unsorted to the end of the first `sorted`. Unless
 * `mark` is 0, only those that have it. */
static size_t gather_children(struct process_list *census, size_t sorted, pid_t parent,
                              uint64_t mark)
{
    for (size_t i = sorted; i < census->count; i++) {
        struct member member = census->members[i];
        if (member.parent == parent && (mark == 0 || has_mark(member.pid, mark))) {
            census->members[i] = census->members[sorted];
            census->members[sorted++] = member;
        }
    }
    return sorted;
}

static bool has_children(void)
{
    siginfo_t unused;
    return waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 || errno != ECHILD;
}

/* Parents come before their children. */
static struct process_list count_descendants(const struct process_tree *tree)
{
    if (tree->mark == 0 && !has_children())
        return (struct process_list){0};
    struct process_list census = count_everyone();
    size_t found = gather_children(&census, 0, getpid(), 0);
    if (tree->mark != 0)
        found = gather_children(&census, found, 1, tree->mark);
    for (size_t i = 0; i < found; i++)
        found = gather_children(&census, found, census.members[i].pid, 0);
    census.count = found;
    return census;
}

static int64_t nanoseconds(struct timeval time)
{
    return time.tv_sec * NS_PER_SECOND + time.tv_usec * 1000;
}

int process_tree_open(struct process_tree *tree, bool can_adopt, struct error *error)
{
    if (can_adopt && prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0)
        return fail_errno(error, "cannot keep hold of the job's processes");
    *tree = (struct process_tree){
        .earlier_cpu_ns = process_tree_measure(&(struct process_tree){0}).cpu_ns,
        .mark = can_adopt ? 0 : FIRST_MARK + (uint64_t)getpid(),
    };
    return 0;
}

int process_tree_enter(const struct process_tree *tree)
{
    struct rlimit mark = {tree->mark, tree->mark};
    return tree->mark != 0 && setrlimit(MARK_RESOURCE, &mark) < 0 ? -errno : 0;
}

struct process_tree_use process_tree_measure(const struct process_tree *tree)
{
    struct rusage dead = {0};
    getrusage(RUSAGE_CHILDREN, &dead);
    struct process_tree_use use = {
        .cpu_ns = nanoseconds(dead.ru_utime) + nanoseconds(dead.ru_stime) - tree->earlier_cpu_ns,
        .largest_bytes = (uint64_t)dead.ru_maxrss * KIB,
    };
    struct process_list living = count_descendants(tree);
    for (size_t i = 0; i < living.count; i++) {
        use.cpu_ns += (int64_t)living.members[i].ticks * (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
        use.resident_bytes += living.members[i].pages * (uint64_t)getpagesize();
    }
    free(living.members);
    use.cpu_ns = MAX(use.cpu_ns, tree->cpu_at_kill_ns);
    return use;
}

bool process_tree_has_processes(const struct process_tree *tree)
{
    struct process_list census = count_descendants(tree);
    bool any = false;
    for (size_t i = 0; i < census.count; i++)
        any |= !census.members[i].is_zombie;
    free(census.members);
    return any;
}

/* Returns whether any was still running. A zombie is signalled too, since it may have threads. */
static bool kill_descendants(const struct process_tree *tree)
{
    bool any = false;
    struct process_list census = count_descendants(tree);
    for (const struct member *each = census.members; census.count-- > 0; each++) {
        /* No fork slips past a signal to a whole process group. */
        if (each->group > 1 && each->group != getpgrp())
            kill(-each->group, SIGKILL);
        kill(each->pid, SIGKILL);
        any |= !each->is_zombie;
    }
    free(census.members);
    return any;
}

static void note_cpu_time(struct process_tree *tree)
{
    if (tree->mark != 0)
        tree->cpu_at_kill_ns = process_tree_measure(tree).cpu_ns;
}

void process_tree_kill(struct process_tree *tree)
{
    note_cpu_time(tree);
    kill_descendants(tree);
}

void process_tree_end(struct process_tree *tree)
{
    note_cpu_time(tree);
    int64_t deadline_ns = monotonic_ns() + ENDING_TIMEOUT_NS;
    while (monotonic_ns() < deadline_ns) {
        /* Reaping waits until all are dead, or it would make room for a fork bomb to go on. */
        if (!kill_descendants(tree)) {
            while (waitpid(-1, NULL, WNOHANG | __WALL) > 0)
                continue;
            if (!has_children())
                return;
        }
        usleep(ENDING_PAUSE_US);
    }
}
