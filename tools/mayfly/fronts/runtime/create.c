/* The commands `create` and `run`. */
#include "mayfly/common/json.h"
#include "mayfly/fronts/runtime/control.h"
#include "mayfly/fronts/runtime/hooks.h"
#include "mayfly/fronts/runtime/lifecycle.h"
#include "mayfly/fronts/runtime/oci_config.h"
#include "mayfly/fronts/runtime/owner.h"
#include "vmm/base/cleanup.h"

struct creation {
    const struct runtime *runtime;
    char *bundle;
    struct stand_in_options options;
    struct operands operands;
    struct container_state state;
    int alive;
    struct vm_owner owner;
    struct stand_in stand_in;
};

static int read_options(struct creation *creation, struct error *error)
{
    static const struct setting settings[] = {{"bundle", 'b', NULL, "DIR",
                                               "the folder with config.json (default: this one)",
                                               set_text, 0},
                                              {0}};
    const struct option_group groups[] = {
        {settings, &creation->bundle}, {stand_in_settings, &creation->options}, {0}};
    return runtime_read(&creation->runtime->invocation, groups, &creation->operands, 1, 1, error);
}

static int describe(struct creation *creation, struct error *error)
{
    const struct oci_bundle *bundle = &creation->owner.bundle;
    const json_t *config = bundle->config;
    creation->state.saved =
        json_pack("{s:{s:i, s:s, s:s, s:s, s:O*}, s:O*, s:O, s:o, s:I, s:b}", "state", "pid", 0,
                  "bundle", bundle->folder.text, "rootfs", bundle->view.root.host.text, "created",
                  state_time_now().text, "annotations", oci_find(config, "annotations"), "hooks",
                  oci_find(config, "hooks"), "process", oci_find(config, "process"), "mounts",
                  json_texts(&bundle->job.mounts), "engine_mounts",
                  (json_int_t)bundle->job.engine_mounts, "read_only", bundle->job.limits.read_only);
    return creation->state.saved ? 0 : fail(error, EINVAL, "the bundle's paths must be UTF-8");
}

static int start_stand_in(struct creation *creation, struct error *error)
{
    struct vm_owner *owner = &creation->owner;
    const json_t *config = owner->bundle.config;
    owner->state = &creation->state;
    AUTO_CLOSE int listener = owner->listener = control_listen(&creation->state, error);
    TRY(listener);
    const struct stand_in_request request = {
        .options = &creation->options,
        .process = json_object_get(config, "process"),
        .network = oci_text(oci_namespace(config, "network"), "path") ?: "",
        .view = &owner->bundle.view,
        .alive = &creation->alive,
        .own = vm_owner_run,
        .context = owner,
    };
    TRY(stand_in_start(&creation->stand_in, &request, error));
    json_object_set_new(json_object_get(creation->state.saved, "state"), "pid",
                        json_integer(creation->stand_in.pid));
    return state_save(&creation->state, "creating", error);
}

static int create(struct creation *creation, struct error *error)
{
    struct vm_owner *owner = &creation->owner;
    struct container_state *state = &creation->state;
    const char *id = creation->operands.words.items[0];
    TRY(oci_bundle_open(&owner->bundle, creation->bundle ?: ".", id, error));
    TRY(creation->alive = state_create(state, creation->runtime, id, error));
    TRY(describe(creation, error));
    TRY(attendant_open(&owner->attendant, creation->runtime, state, &owner->bundle.job, error));
    if (container_foresee(&owner->attendant.container) < 0)
        return fail(error, EPERM, "%s", owner->attendant.container.result.message.text);
    TRY(start_stand_in(creation, error));
    TRY(hooks_run(state, "prestart", error) ?: hooks_run(state, "createRuntime", error));
    TRY(stand_in_launch(&creation->stand_in, &creation->options, error));
    return state_save(state, "created", error);
}

static int create_or_run(const struct invocation *invocation)
{
    static struct creation creation;
    bool runs = invocation->command == &runtime_run;
    struct error error;
    creation = (struct creation){.runtime = runtime_of(invocation),
                                 .state = CONTAINER_STATE_NONE,
                                 .alive = -1,
                                 .stand_in = STAND_IN_NONE};
    int status = read_options(&creation, &error);
    creation.options.detach |= !runs;
    status = status ?: create(&creation, &error);
    if (status == 0 && runs)
        status = lifecycle_start(&creation.state, creation.runtime, &error);
    if (status == 0 && creation.options.detach) {
        stand_in_release(&creation.stand_in);
        return 0;
    }
    int code = status == 0 ? stand_in_wait(&creation.stand_in)
                           : runtime_finish(invocation, status, &error);
    stand_in_close(&creation.stand_in);
    close_fd(&creation.alive);
    if (creation.state.folder >= 0)
        runtime_finish(invocation, lifecycle_delete(&creation.state, creation.runtime, &error),
                       &error);
    return code;
}

const struct command runtime_create = {
    .name = "create",
    .parent = RUNTIME_NAME,
    .summary = "Set a container up in a new microVM",
    .usage = "[OPTIONS] ID",
    .example = "  " RUNTIME_NAME " create --bundle ./web --pid-file web.pid web\n",
    .run = create_or_run,
};

const struct command runtime_run = {
    .name = "run",
    .parent = RUNTIME_NAME,
    .summary = "Create and start a container, wait for it, and delete it",
    .usage = "[OPTIONS] ID",
    .example = "  " RUNTIME_NAME " run --bundle ./web web\n",
    .run = create_or_run,
};
