/* The command `exec`. A further process passes the policy as a job of its own. */
#include <stdio.h>
#include <string.h>

#include "mayfly/common/json.h"
#include "mayfly/fronts/runtime/attendant.h"
#include "mayfly/fronts/runtime/bundle.h"
#include "mayfly/fronts/runtime/control.h"
#include "mayfly/fronts/runtime/guest_config.h"
#include "mayfly/fronts/runtime/oci_config.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

struct execution {
    char *process_file, *cwd, *user;
    struct texts env;
    bool tty;
    struct stand_in_options options;
    struct operands operands;
    struct container_state state;
    json_t *process;
    struct job job;
    struct attendant attendant;
};

#define FIELD(name) offsetof(struct execution, name)

static const struct setting settings[] = {
    {"process", 'p', NULL, "FILE", "the process, as in config.json", set_text, FIELD(process_file)},
    {"cwd", 0, NULL, "DIR", "the working folder", set_text, FIELD(cwd)},
    {"env", 'e', NULL, "NAME=VALUE", "a further variable", set_appended, FIELD(env)},
    {"user", 'u', NULL, "UID[:GID]", "the user", set_text, FIELD(user)},
    {"tty", 't', NULL, NULL, "give it a terminal", set_flag, FIELD(tty)},
    {0},
};

static int change_user(json_t *process, char *text, struct error *error)
{
    uint64_t uid, gid = (uint64_t)oci_number(process, "user.gid");
    const char *first = strsep(&text, ":");
    int status = parse_count(first, 0, UINT32_MAX - 1, &uid, error)
                     ?: text ? parse_count(text, 0, UINT32_MAX - 1, &gid, error)
                             : 0;
    if (status < 0)
        return fail_within(error, status, "--user");
    json_object_set_new(process, "user",
                        json_pack("{s:I, s:I}", "uid", (json_int_t)uid, "gid", (json_int_t)gid));
    return 0;
}

/* What the options leave unsaid is as for the container's first process. */
static int compose_process(struct execution *exec, struct error *error)
{
    const struct texts *words = &exec->operands.words;
    json_t *process = exec->process = json_object_get(exec->state.saved, "process");
    CLEANUP(texts_free) struct texts env = {0};
    int status = json_read_texts(json_object_get(process, "env"), &env);
    for (size_t i = 0; i < exec->env.count && status == 0; i++)
        status = strchr(exec->env.items[i], '=') ? texts_assign(&env, exec->env.items[i]) : -EINVAL;
    size_t skipped = words->count > 1 && strcmp(words->items[1], "--") == 0 ? 2 : 1;
    json_t *changes =
        json_pack("{s:o, s:o, s:b, s:s*}", "args",
                  json_texts(&(struct texts){words->items + skipped, words->count - skipped}),
                  "env", json_texts(&env), "terminal", exec->tty, "cwd", exec->cwd);
    if (json_object_update_new(process, changes) < 0 || status < 0)
        return fail(error, EINVAL, "each --env must be NAME=VALUE, and --cwd must be UTF-8");
    return exec->user ? change_user(process, exec->user, error) : 0;
}

/* The rules see the files and the network that the process will have. */
static int make_job(struct execution *exec, struct error *error)
{
    const json_t *saved = exec->state.saved;
    struct job *job = &exec->job;
    job->engine_mounts = (size_t)oci_number(saved, "engine_mounts");
    job->limits.read_only = json_is_true(json_object_get(saved, "read_only"));
    if (json_read_texts(json_object_get(saved, "mounts"), &job->mounts) < 0)
        return fail(error, EINVAL, "the state of the container %s is damaged", exec->state.id);
    job->has_card = state_has_card(&exec->state);
    return oci_process_read(job, exec->process, error);
}

static int join(struct execution *exec, struct stand_in_owner *owner)
{
    struct container *container = &exec->attendant.container;
    struct result *result = &container->result;
    TRY(attendant_admit(&exec->attendant, owner));
    int stream = control_ask(&exec->state, OWNER_CONNECT, &result->message);
    TRY(result_blame(result, VERDICT_ERROR, stream));
    json_auto_t *process =
        guest_process_make(exec->process, (pid_t)oci_number(exec->state.saved, "state.pid"));
    return container_join(container, process, stream);
}

static void own(struct stand_in_owner *owner, void *context)
{
    struct execution *exec = context;
    int status = join(exec, owner);
    stand_in_report(owner, status < 0 ? attendant_failure(&exec->attendant) : NULL);
    if (status == 0)
        container_attend(&exec->attendant.container,
                         &(struct task_control){.signal_fd = owner->signal_fd});
    attendant_finish(&exec->attendant, owner);
}

static int start(struct execution *exec, const struct runtime *runtime, struct stand_in *stand_in,
                 struct error *error)
{
    const struct texts *words = &exec->operands.words;
    TRY(state_open(&exec->state, runtime, words->items[0], error));
    TRY(state_require(&exec->state, "running", "exec in", error));
    if ((words->count > 1) == (exec->process_file != NULL))
        return fail(error, EINVAL, "give either --process or a command");
    if (!exec->process_file)
        TRY(compose_process(exec, error));
    else if (!(exec->process = oci_read(exec->process_file, error)))
        return -EINVAL;
    TRY(make_job(exec, error));
    TRY(attendant_open(&exec->attendant, runtime, &exec->state, &exec->job, error));
    const struct stand_in_request request = {
        .options = &exec->options, .process = exec->process, .own = own, .context = exec};
    return stand_in_start(stand_in, &request, error)
               ?: stand_in_launch(stand_in, &exec->options, error);
}

static int run(const struct invocation *invocation)
{
    static struct execution exec = {.operands.last_before_rest = 1};
    exec.state = CONTAINER_STATE_NONE;
    const struct option_group groups[] = {
        {settings, &exec}, {stand_in_settings, &exec.options}, {0}};
    CLEANUP(stand_in_close) struct stand_in stand_in = STAND_IN_NONE;
    struct error error;
    int status = runtime_read(invocation, groups, &exec.operands, 1, SIZE_MAX, &error)
                     ?: start(&exec, runtime_of(invocation), &stand_in, &error);
    if (status != 0)
        return runtime_finish(invocation, status, &error);
    if (!exec.options.detach)
        return stand_in_wait(&stand_in);
    stand_in_release(&stand_in);
    return 0;
}

const struct command runtime_exec = {
    .name = "exec",
    .parent = RUNTIME_NAME,
    .summary = "Run a further process in a container",
    .usage = "[OPTIONS] ID COMMAND [ARG...]\n[OPTIONS] --process FILE ID",
    .example = "  " RUNTIME_NAME " exec --tty web sh\n",
    .run = run,
};
