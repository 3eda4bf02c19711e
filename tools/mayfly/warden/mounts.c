#include "mayfly/warden/mounts.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "guest/protocol/hosted.h"
#include "mayfly/warden/ids.h"
#include "mayfly/warden/stage.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

static int open_maps_of(pid_t pid, const struct shared_folders *folders)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", pid);
    AUTO_CLOSE int process = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    uid_t first = ids_first_private();
    TRY(write_small_file(process, "uid_map", "%u %u 1", geteuid(), first + folders->uid));
    TRY(write_small_file(process, "gid_map", "%u %u 1", getegid(), first + folders->gid));
    int namespace = openat(process, "ns/user", O_RDONLY | O_CLOEXEC);
    return namespace < 0 ? -errno : namespace;
}

/* A user namespace takes a process to make, and then lives on by its descriptor. */
static int open_id_map(const struct shared_folders *folders, struct error *error)
{
    if (MAX(folders->uid, folders->gid) >= HOSTED_ID_COUNT)
        return fail(error, EINVAL, "this level has no ids past %u", HOSTED_ID_COUNT - 1);
    pid_t parent = getpid();
    pid_t pid = (pid_t)syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, NULL, NULL, NULL, NULL);
    if (pid < 0)
        return fail_errno(error, "this host must allow user namespaces, and refuses one");
    if (pid == 0) {
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent)
            pause();
        _exit(EXIT_FAILURE);
    }
    int namespace = open_maps_of(pid, folders);
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    errno = -namespace;
    return namespace < 0 ? fail_errno(error, "cannot map the job's ids") : namespace;
}

static int open_trees(struct warden_mounts *mounts, int id_map, struct error *error)
{
    for (size_t i = mounts->open_count; i < mounts->folders.count; mounts->open_count = ++i)
        TRY(mounts->trees[i] = shared_folder_open(&mounts->folders.mounts[i], id_map, error));
    return 0;
}

bool mounts_need_one_id(const struct warden_mounts *mounts)
{
    return mounts->folders.count > 0 && !ids_first_private();
}

int mounts_open_as_root(struct warden_mounts *mounts, enum engine engine, struct error *error)
{
    if (mounts->folders.count == 0 || mounts_need_one_id(mounts))
        return 0;
    if (engine == ENGINE_RUNSC && shared_folders_can_change(&mounts->folders))
        mounts->folders.uid = mounts->folders.gid = 0;
    AUTO_CLOSE int id_map = open_id_map(&mounts->folders, error);
    TRY(id_map);
    return open_trees(mounts, id_map, error);
}

int mounts_open_rest(struct warden_mounts *mounts, struct error *error)
{
    return open_trees(mounts, -1, error);
}

struct path mounts_staged_path(size_t index)
{
    struct path path;
    snprintf(path.text, sizeof path.text, STAGE "/share-%zu", index);
    return path;
}

/* A link, in the image or in an outer mount, could lead a mount over the agent. */
static int open_in_root(int root, const char *path, size_t length)
{
    struct path part;
    snprintf(part.text, sizeof part.text, "%.*s", (int)length, path);
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS};
    return (int)syscall(SYS_openat2, root, part.text, &how, sizeof how);
}

/* Inside an id-mapped mount, only the job's user has a name on the disk. */
static void make_folder(int parent, const char *name, const struct shared_folders *folders)
{
    if (mkdirat(parent, name, 0755) == 0 || errno != EOVERFLOW)
        return;
    setfsgid(folders->gid), setfsuid(folders->uid);
    mkdirat(parent, name, 0755);
    setfsuid(0), setfsgid(0);
}

static int open_mount_point(const char *path, const struct shared_folders *folders)
{
    AUTO_CLOSE int root = open(STAGE_ROOT, O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (const char *slash = path; slash; slash = strchr(slash + 1, '/')) {
        struct path name;
        snprintf(name.text, sizeof name.text, "%.*s", (int)strcspn(slash + 1, "/"), slash + 1);
        AUTO_CLOSE int parent = open_in_root(root, path, (size_t)(slash - path) + 1);
        make_folder(parent, name.text, folders);
    }
    return open_in_root(root, path, strlen(path));
}

static int attach(const struct warden_mounts *mounts, size_t index, enum engine engine,
                  struct error *error)
{
    const char *path = mounts->folders.mounts[index].guest.text;
    AUTO_CLOSE int point = open_mount_point(path, &mounts->folders);
    if (point < 0 || move_mount(mounts->trees[index], "", point, "",
                                MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
        return fail_errno(error, "cannot mount on %s", path);
    if (engine != ENGINE_RUNSC)
        return 0;
    /* gVisor caches its root, and must be told of a folder that the host may change. */
    const struct path staged = mounts_staged_path(index);
    AUTO_CLOSE int copy =
        open_tree(mounts->trees[index], "",
                  OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE);
    if (copy < 0 || mkdir(staged.text, 0755) < 0 ||
        move_mount(copy, "", AT_FDCWD, staged.text, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return fail_errno(error, "cannot mount on %s", path);
    return 0;
}

int mounts_attach(const struct warden_mounts *mounts, enum engine engine, struct error *error)
{
    for (size_t i = 0; i < mounts->folders.count; i++)
        TRY(attach(mounts, i, engine, error));
    return 0;
}
