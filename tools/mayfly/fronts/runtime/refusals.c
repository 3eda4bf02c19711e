#include "mayfly/fronts/runtime/refusals.h"

#include <stdint.h>
#include <string.h>

#include "mayfly/fronts/runtime/oci_config.h"
#include "vmm/base/cleanup.h"

static bool is_among(const char *word, const char *const *words)
{
    while (*words && strcmp(*words, word ?: "") != 0)
        words++;
    return *words;
}

/* Read as missing, a value of another type would give root, or no limit. crun checks the rest. */
static int check_type(const json_t *object, const char *path, json_type type, struct error *error)
{
    static const char *const names[] = {[JSON_INTEGER] = "a whole number",
                                        [JSON_TRUE] = "true or false",
                                        [JSON_ARRAY] = "a list",
                                        [JSON_OBJECT] = "an object",
                                        [JSON_STRING] = "a string"};
    const json_t *value = oci_find(object, path);
    if (value && (json_is_boolean(value) ? JSON_TRUE : json_typeof(value)) != type)
        return fail(error, EINVAL, "\"%s\" must be %s", path, names[type]);
    return 0;
}

static int check_pod(const json_t *config, struct error *error)
{
    static const char *const marks[] = {"io.kubernetes.cri.container-type",
                                        "io.kubernetes.cri.sandbox-id",
                                        "io.kubernetes.cri-o.SandboxID"};
    const json_t *annotations = json_object_get(config, "annotations");
    const char *type =
        json_string_value(json_object_get(annotations, "io.kubernetes.cri-o.ContainerType"));
    bool is_pod = type && strcmp(type, "sandbox") == 0;
    for (size_t i = 0; i < ARRAY_LENGTH(marks); i++)
        is_pod |= json_object_get(annotations, marks[i]) != NULL;
    if (is_pod)
        return fail(error, ENOTSUP,
                    "the pods of Kubernetes and podman are not supported, since their containers "
                    "share one sandbox and here each has a VM: use another runtime for pods");
    return 0;
}

static int check_namespaces(const json_t *config, struct error *error)
{
    static const char *const private[] = {"mount", "pid", "ipc", "uts", "network"};
    for (size_t i = 0; i < ARRAY_LENGTH(private); i++) {
        const json_t *entry = oci_namespace(config, private[i]);
        const char *path = oci_text(entry, "path") ?: "";
        if (!entry)
            return fail(error, ENOTSUP,
                        "a VM cannot share the host's %s namespace: leave out --%s host",
                        private[i], private[i]);
        /* An engine keeps the network namespace that it has made for a container in a file. */
        if (path[0] && (strcmp(private[i], "network") != 0 || strncmp(path, "/proc/", 6) == 0))
            return fail(error, ENOTSUP,
                        "a VM cannot share the %s namespace of another container, %s", private[i],
                        path);
    }
    if (oci_namespace(config, "user"))
        return fail(error, ENOTSUP,
                    "a user namespace is not supported: leave out --userns and --uidmap");
    return 0;
}

static int check_devices(const json_t *config, struct error *error)
{
    static const char *const guests[] = {"/dev/fuse",    "/dev/net/tun", "/dev/null",
                                         "/dev/zero",    "/dev/full",    "/dev/random",
                                         "/dev/urandom", "/dev/tty",     NULL};
    size_t i;
    json_t *device;
    json_array_foreach (oci_find(config, "linux.devices"), i, device)
        if (!is_among(oci_text(device, "path"), guests))
            return fail(
                error, ENOTSUP,
                "a VM cannot be given the host device %s: leave out --device and --privileged",
                oci_text(device, "path") ?: "with no path");
    return 0;
}

static int check_mount(const json_t *mount, struct error *error)
{
    static const char *const types[] = {"proc",   "sysfs",  "tmpfs",   "devpts",
                                        "mqueue", "cgroup", "cgroup2", NULL};
    static const char *const options[] = {"shared", "rshared", "slave",
                                          "rslave", "idmap",   "ridmap"};
    const char *destination = oci_text(mount, "destination"), *type = oci_text(mount, "type");
    if (!destination || !destination[strspn(destination, "/.")] || strchr(destination, ':'))
        return fail(error, EINVAL,
                    "a mount's \"destination\" is '%s': give a path below the root, with no colon",
                    destination ?: "");
    TRY(check_type(mount, "options", JSON_ARRAY, error));
    if (!oci_is_bind(mount) && !is_among(type, types))
        return fail(
            error, ENOTSUP,
            "the mount of type '%s' at %s is not supported: mount it on the host, and bind that",
            type ?: "", destination);
    for (size_t i = 0; i < ARRAY_LENGTH(options) && oci_is_shared(mount); i++)
        if (oci_has_option(mount, options[i]))
            return fail(error, ENOTSUP, "the option '%s' of the mount at %s is not supported",
                        options[i], destination);
    return 0;
}

static int check_absent(const json_t *object, const char *path, struct error *error)
{
    const json_t *value = oci_find(object, path);
    if (json_array_size(value) || json_object_size(value) || json_string_length(value) ||
        json_integer_value(value))
        return fail(error, ENOTSUP, "\"%s\" cannot be honoured in a VM: leave it out", path);
    return 0;
}

static int check_fields(const json_t *config, struct error *error)
{
    static const char *const fields[] = {
        "hooks.createContainer",
        "linux.intelRdt",
        "linux.netDevices",
        "linux.timeOffsets",
        "linux.seccomp.listenerPath",
        "linux.resources.blockIO.weight",
        "linux.resources.blockIO.weightDevice",
        "linux.resources.blockIO.throttleReadBpsDevice",
        "linux.resources.blockIO.throttleWriteBpsDevice",
        "linux.resources.blockIO.throttleReadIOPSDevice",
        "linux.resources.blockIO.throttleWriteIOPSDevice",
        "linux.resources.cpu.realtimeRuntime",
        "linux.resources.hugepageLimits",
        "linux.resources.network",
        "linux.resources.rdma",
    };
    for (size_t i = 0; i < ARRAY_LENGTH(fields); i++)
        TRY(check_absent(config, fields[i], error));
    return 0;
}

static int check_types(const json_t *config, struct error *error)
{
    static const struct {
        const char *path;
        json_type type;
    } fields[] = {
        {"root.readonly", JSON_TRUE},
        {"mounts", JSON_ARRAY},
        {"hooks", JSON_OBJECT},
        {"linux.maskedPaths", JSON_ARRAY},
        {"linux.readonlyPaths", JSON_ARRAY},
        {"linux.seccomp", JSON_OBJECT},
        {"linux.resources.memory.limit", JSON_INTEGER},
        {"linux.resources.pids.limit", JSON_INTEGER},
        {"linux.resources.cpu.quota", JSON_INTEGER},
        {"linux.resources.cpu.period", JSON_INTEGER},
        {"linux.resources.cpu.cpus", JSON_STRING},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(fields); i++)
        TRY(check_type(config, fields[i].path, fields[i].type, error));
    return 0;
}

int refusals_check_process(const json_t *process, struct error *error)
{
    static const char *const ids[] = {"user.uid", "user.gid"};
    for (size_t i = 0; i < ARRAY_LENGTH(ids); i++) {
        TRY(check_type(process, ids[i], JSON_INTEGER, error));
        if ((uint64_t)oci_number(process, ids[i]) >= UINT32_MAX)
            return fail(error, EINVAL, "\"%s\" must be from 0 to %u", ids[i], UINT32_MAX - 1);
    }
    return check_type(process, "user", JSON_OBJECT, error) ?: check_type(process, "terminal", JSON_TRUE, error)
               ?: check_type(process, "noNewPrivileges", JSON_TRUE, error)
               ?: check_absent(process, "ioPriority", error) ?: check_absent(process, "scheduler", error);
}

int refusals_check(const json_t *config, struct error *error)
{
    const char *version = oci_text(config, "ociVersion") ?: "";
    if (strncmp(version, "1.", 2) != 0)
        return fail(error, ENOTSUP, "\"ociVersion\" is '%s', and only 1.x is supported", version);
    TRY(check_pod(config, error) ?: check_devices(config, error) ?: check_namespaces(config, error));
    TRY(check_types(config, error));
    size_t i;
    json_t *mount;
    json_array_foreach (json_object_get(config, "mounts"), i, mount)
        TRY(check_mount(mount, error));
    return check_fields(config, error);
}
