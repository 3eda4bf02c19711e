#include "mayfly/fronts/runtime/bundle.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "guest/protocol/container.h"
#include "mayfly/common/json.h"
#include "mayfly/fronts/runtime/oci_config.h"
#include "mayfly/fronts/runtime/refusals.h"
#include "mayfly/plan/container.h"
#include "vmm/api/monitor.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define MAX_CONTAINER_MOUNTS 1024
#define MAX_CONTAINER_MEMORY (64 * GIB)
#define DEFAULT_CPU_PERIOD 100000

/* An id this long is one that an engine drew, and that no user can know ahead. */
#define MIN_RANDOM_ID 32

int oci_process_read(struct job *job, const json_t *process, struct error *error)
{
    const char *folder = oci_text(process, "cwd");
    TRY(refusals_check_process(process, error));
    if (json_read_texts(json_object_get(process, "args"), &job->command) < 0 ||
        job->command.count == 0)
        return fail(error, EINVAL, "the process's \"args\" must be a list of one string or more");
    if (json_read_texts(json_object_get(process, "env"), &job->env) < 0)
        return fail(error, EINVAL, "the process's \"env\" must be a list of strings");
    if (!folder || folder[0] != '/')
        return fail(error, EINVAL, "the process's \"cwd\" must be an absolute path");
    char user[48];
    snprintf(user, sizeof user, "%u:%u", (unsigned)oci_number(process, "user.uid"),
             (unsigned)oci_number(process, "user.gid"));
    job->terminal = json_is_true(json_object_get(process, "terminal"));
    return set_text(&job->workdir, folder, error) ?: set_text(&job->user, user, error);
}

/* As in "0-3,8". */
static uint64_t count_listed_cpus(const char *list)
{
    uint64_t count = 0;
    for (char *end = NULL; *list; list = end + (*end != '\0')) {
        uint64_t first = strtoull(list, &end, 10);
        count += *end == '-' ? strtoull(end + 1, &end, 10) - first + 1 : 1;
    }
    return count;
}

/* The specification has 0 and -1 for no limit. */
static int read_limits(struct limits *limits, const json_t *config, struct error *error)
{
    const json_t *resources = oci_find(config, "linux.resources");
    uint64_t quota = (uint64_t)MAX(oci_number(resources, "cpu.quota"), 0);
    uint64_t period = (uint64_t)MAX(oci_number(resources, "cpu.period"), 0) ?: DEFAULT_CPU_PERIOD;
    uint64_t listed = count_listed_cpus(oci_text(resources, "cpu.cpus") ?: "");
    uint64_t paid = howmany(quota, period);
    *limits = (struct limits){
        .memory_bytes = (uint64_t)MAX(oci_number(resources, "memory.limit"), 0),
        .cpus = listed && paid ? MIN(listed, paid) : listed + paid,
        .pids = (uint64_t)MIN(MAX(oci_number(resources, "pids.limit"), 0), CONTAINER_MAX_PIDS),
        .read_only = json_is_true(oci_find(config, "root.readonly")),
    };
    if (limits->memory_bytes > MAX_CONTAINER_MEMORY || limits->cpus > MONITOR_MAX_CPUS)
        return fail(error, EINVAL, "a container's VM has at most %s of memory and %d CPUs",
                    format_size(MAX_CONTAINER_MEMORY).text, MONITOR_MAX_CPUS);
    return 0;
}

static int find_on_host(struct path *real, struct stat *status, const struct oci_bundle *bundle,
                        const char *path, struct error *error)
{
    struct path whole;
    TRY(path_format(&whole, error, "%s%s%s", path[0] == '/' ? "" : bundle->folder.text,
                    path[0] == '/' ? "" : "/", path));
    if (!realpath(whole.text, real->text) || stat(real->text, status) < 0)
        return fail_errno(error, "cannot find %s", whole.text);
    if (!S_ISDIR(status->st_mode) && !S_ISREG(status->st_mode))
        return fail(
            error, ENOTSUP,
            "%s is a socket, a pipe or a host device, and a VM can share only files and folders",
            path);
    return 0;
}

/* One of the files that an engine writes for each container. */
static bool is_engines_file(const char *path, const char *id)
{
    static const char *const names[] = {"hosts", "hostname", "resolv.conf", ".containerenv"};
    const char *found = strlen(id) >= MIN_RANDOM_ID ? strstr(path, id) : NULL;
    bool has_name = false;
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
        has_name |= strcmp(basename(path), names[i]) == 0;
    return has_name && found && found[-1] == '/' && found[strlen(id)] == '/';
}

/* An overlay that is mounted right there, as engines make of an image's layers. */
static bool is_engines_root(const char *path)
{
    struct statfs system;
    struct statx status;
    return statfs(path, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC &&
           statx(AT_FDCWD, path, 0, 0, &status) == 0 &&
           (status.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

/* Adds it to the job's mounts, among the first if the engine made it for this container. */
static int declare_mount(struct oci_bundle *bundle, const struct mount *mount, bool is_engines,
                         struct error *error)
{
    struct job *job = &bundle->job;
    struct path text;
    TRY(path_format(&text, error, "%s:%s:%s", mount->host.text, mount->guest.text,
                    mount->is_writable ? "rw" : "ro"));
    TRY(set_appended(&job->mounts, text.text, error));
    if (is_engines || path_is_within(mount->host.text, bundle->folder.text)) {
        char **own = &job->mounts.items[job->engine_mounts++],
             *added = job->mounts.items[job->mounts.count - 1];
        job->mounts.items[job->mounts.count - 1] = *own;
        *own = added;
    }
    return 0;
}

static int read_bind(struct oci_bundle *bundle, const char *id, struct mount *mount,
                     const json_t *entry, struct error *error)
{
    struct stat status = {0};
    const char *source = oci_text(entry, "source");
    if (oci_binds_null(entry))
        return path_format(&mount->host, error, "%s", source);
    if (!source || !source[0])
        return fail(error, EINVAL, "the bind at %s has no \"source\"", mount->guest.text);
    TRY(find_on_host(&mount->host, &status, bundle, source, error));
    mount->is_writable = !oci_has_option(entry, "ro") && !oci_has_option(entry, "rro");
    mount->omits_submounts = !oci_has_option(entry, "rbind");
    return declare_mount(bundle, mount,
                         S_ISREG(status.st_mode) && is_engines_file(mount->host.text, id), error);
}

/* Whether the latest mount above it is the guest's own, and so holds nothing of the host's. */
static bool is_guests_own(const struct view *view, const char *path)
{
    for (size_t i = view->count; i-- > 0;)
        if (path_is_within(path, view->entries[i].mount.guest.text) &&
            !view->entries[i].is_optional)
            return view->entries[i].kind != VIEW_BIND;
    return false;
}

static int add_to_view(struct view *view, enum view_kind kind, bool is_optional, const char *path,
                       struct error *error)
{
    if (kind != VIEW_BIND && is_guests_own(view, path))
        return 0;
    struct view_entry *entry = &view->entries[view->count++];
    entry->kind = kind;
    entry->is_optional = is_optional;
    return path_format(&entry->mount.guest, error, "%s", path);
}

static int read_mounts(struct oci_bundle *bundle, const char *id, struct error *error)
{
    struct view *view = &bundle->view;
    const json_t *mounts = json_object_get(bundle->config, "mounts");
    const json_t *masked = oci_find(bundle->config, "linux.maskedPaths");
    const json_t *sealed = oci_find(bundle->config, "linux.readonlyPaths");
    size_t count = json_array_size(mounts) + json_array_size(masked) + json_array_size(sealed), i;
    if (count > MAX_CONTAINER_MOUNTS)
        return fail(error, E2BIG, "a container has at most %d mounts", MAX_CONTAINER_MOUNTS);
    if (!(view->entries = calloc(count + 1, sizeof *view->entries)))
        return fail_errno(error, "cannot list the mounts");
    json_t *each;
    json_array_foreach (mounts, i, each) {
        enum view_kind kind = oci_is_shared(each) || oci_binds_null(each) ? VIEW_BIND
                              : oci_has_option(each, "tmpcopyup")         ? VIEW_SEALED
                                                                          : VIEW_COVERED;
        TRY(add_to_view(view, kind, false, oci_text(each, "destination"), error));
        if (kind == VIEW_BIND)
            TRY(read_bind(bundle, id, &view->entries[view->count - 1].mount, each, error));
    }
    json_array_foreach (sealed, i, each)
        TRY(add_to_view(view, VIEW_SEALED, true, json_string_value(each) ?: "", error));
    json_array_foreach (masked, i, each)
        TRY(add_to_view(view, VIEW_COVERED, true, json_string_value(each) ?: "", error));
    /* crun would make the working folder, but finds a read-only root closed already. */
    return view->root.is_writable
               ? 0
               : add_to_view(view, VIEW_FOLDER, false, bundle->job.workdir, error);
}

int oci_bundle_open(struct oci_bundle *bundle, const char *folder, const char *id,
                    struct error *error)
{
    struct job *job = &bundle->job;
    struct path path;
    struct stat status;
    if (!realpath(folder, bundle->folder.text))
        return fail_errno(error, "cannot find the bundle %s", folder);
    TRY(path_format(&path, error, "%s/config.json", bundle->folder.text));
    if (!(bundle->config = oci_read(path.text, error)))
        return -EINVAL;
    TRY(refusals_check(bundle->config, error));
    TRY(oci_process_read(job, json_object_get(bundle->config, "process"), error));
    TRY(read_limits(&job->limits, bundle->config, error));
    const char *root = oci_text(bundle->config, "root.path");
    if (!root || !root[0])
        return fail(error, EINVAL, "%s has no \"root\" with a \"path\"", path.text);
    TRY(find_on_host(&bundle->view.root.host, &status, bundle, root, error));
    bundle->view.root.is_writable = !job->limits.read_only;
    bundle->view.root.guest = (struct path){"/"};
    TRY(declare_mount(bundle, &bundle->view.root, is_engines_root(bundle->view.root.host.text),
                      error));
    return read_mounts(bundle, id, error);
}

bool oci_bundle_has_engine_resolver(const struct oci_bundle *bundle)
{
    bool is_named = false;
    for (size_t i = 0; i < bundle->job.engine_mounts; i++) {
        const struct mount mount = mount_of(bundle->job.mounts.items[i]);
        char text[4096];
        is_named |= strcmp(mount.guest.text, "/etc/resolv.conf") == 0 &&
                    read_small_file(AT_FDCWD, mount.host.text, text, sizeof text) > 0 &&
                    strstr(text, "nameserver " ENGINE_RESOLVER "\n");
    }
    return is_named;
}
