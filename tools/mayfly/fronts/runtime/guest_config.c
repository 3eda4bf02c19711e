#include "mayfly/fronts/runtime/guest_config.h"

#include <pwd.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/vfs.h>

#include "guest/protocol/container.h"
#include "mayfly/fronts/runtime/oci_config.h"
#include "mayfly/fronts/runtime/runtime.h"
#include "mayfly/plan/container.h"
#include "mayfly/sharing/view.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

#define GUEST_MAX_FILES (1 << 20)
#define DEFAULT_SHARED_MEMORY (64 * MIB)

/* A copy of only those members. */
static json_t *pick(const json_t *object, const char *const *keys)
{
    json_t *picked = json_object();
    for (; *keys; keys++)
        if (oci_find(object, *keys))
            json_object_set_new(picked, *keys, json_deep_copy(oci_find(object, *keys)));
    return picked;
}

#define PICK(object, ...) pick(object, (const char *const[]){__VA_ARGS__, NULL})

static void append_to(json_t *object, const char *key, json_t *item)
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_array());
    json_array_append_new(json_object_get(object, key), item);
}

/* Where the engine sets no limit, a container has that of the process which started its runtime. */
static void inherit_file_limit(json_t *process)
{
    size_t i;
    json_t *each;
    json_array_foreach (json_object_get(process, "rlimits"), i, each)
        if (strcmp(oci_text(each, "type") ?: "", "RLIMIT_NOFILE") == 0)
            return;
    struct rlimit own = {GUEST_MAX_FILES, GUEST_MAX_FILES};
    getrlimit(RLIMIT_NOFILE, &own);
    append_to(process, "rlimits",
              json_pack("{s:s, s:i, s:i}", "type", "RLIMIT_NOFILE", "soft",
                        (int)MIN(own.rlim_cur, GUEST_MAX_FILES), "hard",
                        (int)MIN(own.rlim_max, GUEST_MAX_FILES)));
}

static bool is_listed_user(pid_t stand_in, json_int_t uid)
{
    CLEANUP(bytes_free) struct bytes text = {0};
    FILE *users = view_read(stand_in, "/etc/passwd", &text, 16 * MIB) < 0 || text.size == 0
                      ? NULL
                      : fmemopen(text.data, text.size, "r");
    if (!users)
        return false;
    const struct passwd *user;
    do
        user = fgetpwent(users);
    while (user && user->pw_uid != uid);
    fclose(users);
    return user;
}

/* crun finds a listed user's HOME. runc gives any other user the root folder. */
static void give_home(json_t *process, pid_t stand_in)
{
    size_t i;
    json_t *each;
    json_array_foreach (json_object_get(process, "env"), i, each)
        if (strncmp(json_string_value(each) ?: "", "HOME=", strlen("HOME=")) == 0)
            return;
    if (!is_listed_user(stand_in, oci_number(process, "user.uid")))
        append_to(process, "env", json_string("HOME=/"));
}

/* AppArmor and SELinux guard the host's kernel, which the container never reaches. */
json_t *guest_process_make(const json_t *process, pid_t stand_in)
{
    json_t *made = PICK(process, "terminal", "consoleSize", "user", "args", "env", "cwd",
                        "capabilities", "rlimits", "noNewPrivileges", "oomScoreAdj");
    inherit_file_limit(made);
    give_home(made, stand_in);
    return made;
}

static json_t *shared_memory_mount(const json_t *mount)
{
    struct statfs host;
    bool is_known = statfs(oci_text(mount, "source"), &host) == 0;
    return json_pack(
        "{s:s, s:s, s:s, s:[s,s,s,s,o]}", "destination", "/dev/shm", "type", "tmpfs", "source",
        "shm", "options", "nosuid", "noexec", "nodev", "mode=1777",
        json_sprintf("size=%llu", is_known ? host.f_blocks * (unsigned long long)host.f_bsize
                                           : DEFAULT_SHARED_MEMORY));
}

static json_t *guest_mount(const json_t *mount, pid_t stand_in, struct error *error)
{
    if (oci_binds_shared_memory(mount))
        return shared_memory_mount(mount);
    json_auto_t *made = PICK(mount, "destination", "type", "source", "options");
    json_t *options = json_object_get(made, "options");
    for (size_t i = json_array_size(options); i-- > 0;)
        if (strstr(json_string_value(json_array_get(options, i)) ?: "", "context="))
            json_array_remove(options, i);
    if (!oci_is_shared(mount))
        return json_incref(made);
    struct path real;
    if (view_resolve(stand_in, oci_text(mount, "destination"), &real, error) < 0)
        return NULL;
    json_object_set_new(made, "source", json_sprintf(CONTAINER_SHARE "%s", real.text));
    return json_incref(made);
}

/* The guest has no swap, and numbers its processors from 0. */
static json_t *guest_resources(const json_t *resources, const struct limits *limits)
{
    json_t *made = PICK(resources, "devices", "unified");
    json_object_set_new(made, "cpu", PICK(oci_find(resources, "cpu"), "shares", "quota", "period"));
    json_object_set_new(made, "memory", PICK(oci_find(resources, "memory"), "reservation"));
    json_object_set_new(json_object_get(made, "memory"), "limit",
                        json_integer((json_int_t)limits->memory_bytes));
    if (limits->pids < CONTAINER_MAX_PIDS)
        json_object_set_new(made, "pids", json_pack("{s:I}", "limit", (json_int_t)limits->pids));
    return made;
}

static json_t *guest_linux(const json_t *config, const struct limits *limits)
{
    json_t *made = PICK(json_object_get(config, "linux"), "devices", "sysctl", "seccomp",
                        "maskedPaths", "readonlyPaths", "personality");
    json_object_update_new(
        made, json_pack("{s:s, s:o, s:[{s:s}, {s:s}, {s:s}, {s:s}, {s:s}, {s:s, s:s}]}",
                        "cgroupsPath", CONTAINER_CGROUP, "resources",
                        guest_resources(oci_find(config, "linux.resources"), limits), "namespaces",
                        "type", "mount", "type", "pid", "type", "ipc", "type", "uts", "type",
                        "cgroup", "type", "network", "path", CONTAINER_NETWORK));
    /* The guest's kernel runs programs of one architecture, and each further one costs as much to
     * compile. */
    json_object_del(json_object_get(made, "seccomp"), "architectures");
    return made;
}

json_t *guest_config_make(const json_t *config, const struct limits *limits, pid_t stand_in,
                          struct error *error)
{
    fail(error, ENOMEM, "the host is out of memory");
    json_auto_t *mounts = json_array();
    size_t i;
    json_t *mount;
    json_array_foreach (json_object_get(config, "mounts"), i, mount)
        if (json_array_append_new(mounts, guest_mount(mount, stand_in, error)) < 0)
            return NULL;
    return json_pack("{s:s, s:{s:s, s:b}, s:o, s:O, s:o, s:o, s:s*}", "ociVersion", OCI_VERSION,
                     "root", "path", CONTAINER_ROOT, "readonly", limits->read_only, "process",
                     guest_process_make(json_object_get(config, "process"), stand_in), "mounts",
                     mounts, "linux", guest_linux(config, limits), "hooks",
                     PICK(json_object_get(config, "hooks"), "startContainer"), "hostname",
                     oci_text(config, "hostname"));
}
