#include "mayfly/warden/engine.h"

#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <sys/stat.h>

#include "guest/protocol/frames.h"
#include "guest/protocol/hosted.h"
#include "mayfly/sharing/filter.h"
#include "mayfly/warden/mounts.h"
#include "mayfly/warden/stage.h"
#include "vmm/base/cleanup.h"

#define BUNDLE STAGE "/bundle"

static json_t *describe_process(bool read_only, bool has_one_id)
{
    char flags[16];
    snprintf(flags, sizeof flags, "%d",
             HOSTED | HOSTED_WATCH_MEMORY | HOSTED_FIXED_MOUNTS | HOSTED_NO_ADOPTION |
                 HOSTED_COUNT_AT_BIRTH | (read_only ? HOSTED_READ_ONLY : 0) |
                 (has_one_id ? HOSTED_ONE_ID : 0));
    json_auto_t *capabilities =
        json_pack("[ssssssssssss]", "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID",
                  "CAP_KILL", "CAP_SETGID", "CAP_SETUID", "CAP_SETPCAP", "CAP_NET_BIND_SERVICE",
                  "CAP_SYS_CHROOT", "CAP_SYS_RESOURCE", "CAP_NET_ADMIN");
    return json_pack("{s:[sss], s:s, s:{s:i, s:i}, s:{s:O, s:O, s:O}, s:[{s:s, s:i, s:i}]}", "args",
                     HOSTED_AGENT, HOSTED_ARGUMENT, flags, "cwd", "/", "user", "uid", 0, "gid", 0,
                     "capabilities", "bounding", capabilities, "effective", capabilities,
                     "permitted", capabilities, "rlimits", "type", "RLIMIT_NOFILE", "soft", 1024,
                     "hard", 524288);
}

static json_t *describe_mount(const char *type, const char *source, const char *destination,
                              const char *option)
{
    return json_pack("{s:s, s:s, s:s, s:[s]}", "type", type, "source", source, "destination",
                     destination, "options", option);
}

/* runsc adds /proc, /sys and /dev by itself. It leaves /tmp alone since the agent is in it. */
static json_t *describe_mounts(const struct limits *limits)
{
    char size[32];
    snprintf(size, sizeof size, "size=%" PRIu64, limits->memory_bytes);
    json_t *shared_memory = describe_mount("tmpfs", "tmpfs", "/dev/shm", size);
    if (!limits->read_only)
        return json_pack("[o]", shared_memory);
    return json_pack("[ooo]", shared_memory,
                     describe_mount("bind", STAGE_ROOT JOB_FOLDER, JOB_FOLDER, "rw"),
                     describe_mount("bind", STAGE_ROOT "/tmp", "/tmp", "rw"));
}

/* Here the root is read-only for the agent too, and it must point resolvers at its name server. */
static int add_empty_file(json_t *mounts, const char *staged, const char *path)
{
    if (mknod(staged, S_IFREG | 0644, 0) < 0)
        return -1;
    return json_array_append_new(mounts, describe_mount("bind", staged, path, "rw"));
}

static int add_resolver_files(json_t *mounts)
{
    return add_empty_file(mounts, STAGE "/resolv.conf", "/etc/resolv.conf")
               ?: add_empty_file(mounts, STAGE "/nsswitch.conf", "/etc/nsswitch.conf");
}

static int add_shared_folders(json_t *mounts, const struct shared_folders *folders)
{
    for (size_t i = 0; i < folders->count; i++)
        TRY(json_array_append_new(mounts,
                                  describe_mount("bind", mounts_staged_path(i).text,
                                                 folders->mounts[i].guest.text,
                                                 folders->mounts[i].is_writable ? "rw" : "ro")));
    return 0;
}

static int write_bundle(const struct engine_setting *setting, struct error *error)
{
    const struct warden_config *config = setting->config;
    bool has_one_id =
        config->has_mounts && (!setting->all_ids || shared_folders_can_change(setting->folders));
    const struct limits *limits = &config->limits;
    bool read_only = limits->read_only;
    json_auto_t *bundle =
        json_pack("{s:s, s:s, s:{s:s, s:b}, s:o, s:o, s:{s:[]}}", "ociVersion", "1.0.0", "hostname",
                  HOST_NAME, "root", "path", STAGE_ROOT, "readonly", read_only, "process",
                  describe_process(read_only, has_one_id), "mounts", describe_mounts(limits),
                  "linux", "namespaces");
    if (read_only && config->has_network &&
        add_resolver_files(json_object_get(bundle, "mounts")) < 0)
        return fail_errno(error, "cannot give the sandbox an /etc/resolv.conf");
    if (!bundle || add_shared_folders(json_object_get(bundle, "mounts"), setting->folders) < 0 ||
        mkdir(BUNDLE, 0755) < 0 || json_dump_file(bundle, BUNDLE "/config.json", 0) < 0)
        return fail_errno(error, "cannot describe the sandbox to runsc");
    return 0;
}

int runsc_prepare(const struct engine_setting *setting, struct texts *argv, struct error *error)
{
    TRY(write_bundle(setting, error));
    if (shared_folders_can_change(setting->folders))
        TRY(share_filter_load(WRITER_SANDBOX, error));
    if (fcntl(setting->call_log, F_SETFD, 0) < 0)
        return fail_errno(error, "cannot hand runsc its log");
    /* With one id the host cannot keep owners, so gVisor holds the writes itself.
     * The platform is left to runsc: ptrace in old releases, systrap in new ones, and never KVM. */
    return engine_add_words(argv, error,
                            "--root=" STAGE "/state --network=none --ignore-cgroups"
                            " --file-access-mounts=%s %s"
                            " run --bundle=" BUNDLE " --user-log=/proc/self/fd/%d sandbox",
                            setting->config->has_mounts ? "shared" : "exclusive",
                            setting->all_ids              ? "--overlay2=none"
                            : setting->config->has_mounts ? "--rootless --overlay2=root:memory"
                                                          : "--rootless --overlay2=all:memory",
                            setting->call_log);
}
