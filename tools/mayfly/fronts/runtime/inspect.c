/* The commands that only report: `state`, `list`, `ps` and `features`. */
#include <stdio.h>
#include <string.h>

#include "mayfly/common/files.h"
#include "mayfly/common/text.h"
#include "mayfly/fronts/runtime/oci_config.h"
#include "mayfly/fronts/runtime/state.h"
#include "vmm/base/cleanup.h"

static int set_format(void *field, const char *text, struct error *error)
{
    *(bool *)field = strcmp(text, "json") == 0;
    return *(bool *)field || strcmp(text, "table") == 0
               ? 0
               : fail(error, EINVAL, "'%s' is neither table nor json", text);
}

static const struct setting format_settings[] = {
    {"format", 'f', NULL, "FORMAT", "table or json", set_format, 0},
    {"json", 0, NULL, NULL, "the same as --format json", set_flag, 0},
    {0},
};

static void print_json(json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2));
    putchar('\n');
    json_decref(value);
}

static int run_state(const struct invocation *invocation)
{
    CLEANUP(state_close) struct container_state state = CONTAINER_STATE_NONE;
    CLEANUP(operands_free) struct operands operands = {0};
    struct error error;
    int status = state_open_operand(&state, invocation, NULL, NULL, &operands, &error);
    if (status == 0)
        print_json(state_describe(&state));
    return runtime_finish(invocation, status, &error);
}

/* Engines look these pids up on the host, where a guest's would name other processes. */
static int run_ps(const struct invocation *invocation)
{
    CLEANUP(state_close) struct container_state state = CONTAINER_STATE_NONE;
    CLEANUP(operands_free) struct operands operands = {0};
    struct error error;
    bool as_json = false;
    int status =
        state_open_operand(&state, invocation, format_settings, &as_json, &operands, &error);
    if (status != 0)
        return runtime_finish(invocation, status, &error);
    json_auto_t *described = state_describe(&state);
    int pid = (int)oci_number(described, "pid");
    if (as_json)
        print_json(pid ? json_pack("[i]", pid) : json_array());
    else
        printf(pid ? "PID\n%d\n" : "PID\n", pid);
    return 0;
}

static int list(const struct runtime *runtime, bool as_json, struct error *error)
{
    AUTO_CLOSE int root = state_open_root(runtime, error);
    TRY(root);
    CLEANUP(folder_close) DIR *listing = folder_list(root);
    json_auto_t *all = json_array();
    if (!as_json)
        printf("%-64s  %-7s  %-8s  BUNDLE\n", "ID", "PID", "STATUS");
    for (const char *id; (id = folder_next(listing));) {
        CLEANUP(state_close) struct container_state state = CONTAINER_STATE_NONE;
        if (state_open(&state, runtime, id, error) < 0)
            continue;
        json_t *described = state_describe(&state);
        if (!as_json)
            printf("%-64s  %-7d  %-8s  %s\n", id, (int)oci_number(described, "pid"),
                   oci_text(described, "status"),
                   escaped(oci_text(described, "bundle") ?: "").text);
        json_array_append_new(all, described);
    }
    if (as_json)
        print_json(json_incref(all));
    return 0;
}

static int run_list(const struct invocation *invocation)
{
    CLEANUP(operands_free) struct operands operands = {0};
    struct error error;
    bool as_json = false;
    const struct option_group groups[] = {{format_settings, &as_json}, {0}};
    int status = runtime_read(invocation, groups, &operands, 0, 0, &error)
                     ?: list(runtime_of(invocation), as_json, &error);
    return runtime_finish(invocation, status, &error);
}

static const char features[] =
    "{\"ociVersionMin\": \"1.0.0\", \"ociVersionMax\": \"1.2.1\","
    " \"hooks\": [\"prestart\", \"createRuntime\", \"startContainer\", \"poststart\", "
    "\"poststop\"],"
    " \"mountOptions\": [\"bind\", \"rbind\", \"ro\", \"rro\", \"rw\", \"suid\", \"nosuid\", "
    "\"dev\","
    "  \"nodev\", \"exec\", \"noexec\", \"atime\", \"noatime\", \"relatime\", \"strictatime\","
    "  \"private\", \"rprivate\", \"tmpcopyup\"],"
    " \"linux\": {\"namespaces\": [\"cgroup\", \"ipc\", \"mount\", \"network\", \"pid\", \"uts\"],"
    "  \"cgroup\": {\"v1\": false, \"v2\": true, \"systemd\": false, \"systemdUser\": false},"
    "  \"seccomp\": {\"enabled\": true}, \"apparmor\": {\"enabled\": false},"
    "  \"selinux\": {\"enabled\": false}, \"intelRdt\": {\"enabled\": false},"
    "  \"mountExtensions\": {\"idmap\": {\"enabled\": false}}}}";

static int run_features(const struct invocation *invocation)
{
    CLEANUP(operands_free) struct operands operands = {0};
    struct error error;
    int status = runtime_read(invocation, (struct option_group[]){{0}}, &operands, 0, 0, &error);
    if (status == 0)
        print_json(json_loads(features, 0, NULL));
    return runtime_finish(invocation, status, &error);
}

const struct command runtime_state = {
    .name = "state",
    .parent = RUNTIME_NAME,
    .summary = "Show a container's state, as JSON",
    .usage = "ID",
    .example = "  " RUNTIME_NAME " state web\n",
    .run = run_state,
};

const struct command runtime_list = {
    .name = "list",
    .parent = RUNTIME_NAME,
    .summary = "List the containers",
    .usage = "[OPTIONS]",
    .example = "  " RUNTIME_NAME " list --json\n",
    .run = run_list,
};

const struct command runtime_ps = {
    .name = "ps",
    .parent = RUNTIME_NAME,
    .summary = "Show the process that stands in for a container on the host",
    .usage = "[OPTIONS] ID",
    .example = "  " RUNTIME_NAME " ps --format json web\n",
    .run = run_ps,
};

const struct command runtime_features = {
    .name = "features",
    .parent = RUNTIME_NAME,
    .summary = "Show which parts of the specification are supported, as JSON",
    .usage = "",
    .example = "  " RUNTIME_NAME " features\n",
    .run = run_features,
};
