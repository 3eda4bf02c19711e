#include "mayfly/fronts/runtime/attendant.h"

#include <ctype.h>
#include <signal.h>
#include <string.h>

#include "mayfly/fronts/runtime/oci_config.h"
#include "vmm/base/cleanup.h"

static int note_options(const struct attendant *attendant, json_t *saved, struct error *error)
{
    const struct runtime *runtime = attendant->runtime;
    struct path policy;
    if (runtime->policy && !realpath(runtime->policy, policy.text))
        return fail_errno(error, "cannot read the policy %s", runtime->policy);
    /* An engine need not give `exec` the variables that it gave `create`. */
    bool has_policy = runtime->policy || (places_config_file("policy.json", &policy) &&
                                          access(policy.text, F_OK) == 0);
    json_t *options = json_pack("{s:s, s:s*, s:s*}", "home", attendant->places.state.text, "policy",
                                has_policy ? policy.text : NULL, "tenant", runtime->tenant);
    if (json_object_set_new(saved, "options", options) < 0)
        return fail(error, EINVAL, "the paths of the state folder and the policy must be UTF-8");
    return 0;
}

int attendant_open(struct attendant *attendant, const struct runtime *runtime,
                   struct container_state *state, struct job *job, struct error *error)
{
    struct path root;
    attendant->runtime = runtime;
    const char *home = oci_text(state->saved, "options.home");
    if (home && setenv("MAYFLY_HOME", home, 1) < 0)
        return fail_errno(error, "cannot set a variable");
    TRY(places_find(&attendant->places, error));
    if (!home)
        TRY(note_options(attendant, state->saved, error));
    const char *policy = oci_text(state->saved, "options.policy");
    const char *tenant = oci_text(state->saved, "options.tenant");
    if (policy)
        TRY(set_text(&attendant->policy.chosen_path, policy, error));
    if (tenant)
        TRY(set_text(&job->tenant, tenant, error));
    TRY(state_find_root(runtime, &root, error) ?: set_text(&job->runtime_folder, root.text, error));
    attendant->front = (struct job_front){
        .places = &attendant->places,
        .policy = &attendant->policy,
        .streams = {.input_fd = STDIN_FILENO, .output_fds = {STDOUT_FILENO, STDERR_FILENO}},
        .out_fd = -1,
        .cancel_fd = -1,
        .on_held = say_held,
        .label = state->id,
    };
    attendant->container = (struct container){.job = job, .front = &attendant->front};
    return policy_load(&attendant->policy, error);
}

int attendant_admit(struct attendant *attendant, const struct stand_in_owner *owner)
{
    attendant->front.cancel_fd = owner->cancel_fd;
    return container_admit(&attendant->container);
}

/* Docker and podman exit with 127 or 126 if they find an errno's meaning as Go spells it. */
const struct error *attendant_failure(struct attendant *attendant)
{
    struct error *failure = &attendant->container.result.message;
    char *meaning = strrchr(failure->text, ':');
    if (meaning && meaning[1] == ' ' && meaning[2] && islower((unsigned char)meaning[3]))
        meaning[2] = (char)tolower((unsigned char)meaning[2]);
    if (!failure->text[0])
        fail(failure, EIO, "the container could not be set up");
    return failure;
}

void attendant_finish(struct attendant *attendant, struct stand_in_owner *owner)
{
    struct container *container = &attendant->container;
    struct result *result = &container->result;
    bool has_started = container->link.job_started;
    container_end(container);
    enum verdict verdict = result->verdict;
    if (verdict == VERDICT_CANCELLED && !result->cancel_signal)
        result->cancel_signal = SIGKILL;
    /* runc is silent about these. */
    bool is_usual = verdict == VERDICT_OK || verdict == VERDICT_FAILED ||
                    verdict == VERDICT_SIGNALED || verdict == VERDICT_OUT_OF_MEMORY ||
                    verdict == VERDICT_CANCELLED;
    if (has_started && !is_usual)
        runtime_finish(&attendant->runtime->invocation, -EIO, &result->message);
    stand_in_exit(owner, result_exit_code(result));
}
