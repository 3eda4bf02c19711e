#include "mayfly/run/lasting.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "mayfly/common/files.h"
#include "mayfly/run/lasting_admit.h"
#include "mayfly/sandbox/lasting_network.h"
#include "mayfly/sandbox/launch.h"
#include "mayfly/sandbox/listing.h"
#include "mayfly/sandbox/snapshot_store.h"
#include "vmm/base/io.h"

static int require_freezing(const struct plan *plan, struct result *result)
{
    if (isolation_base(plan->level)->freeze)
        return 0;
    fail(&result->message, ENOTSUP,
         "a sandbox of the level %s cannot be saved or forked: create one with --isolation microvm",
         plan->level->name);
    return result_blame(result, VERDICT_INVALID, -ENOTSUP);
}

static int freeze(const struct plan *plan, const struct job_front *front, int state_fd,
                  struct frozen *frozen, struct result *result)
{
    AUTO_CLOSE int keeper =
        wire_ask(front->places, &plan->origin->record.id, WIRE_FREEZE, NULL, state_fd, result);
    TRY(keeper);
    struct wire_message answer;
    return wire_await(keeper, front->cancel_fd, &answer, frozen, result);
}

/* The state has no name, and goes when the fork does. */
static int freeze_for_fork(const struct plan *plan, const struct job_front *front,
                           struct frozen *frozen, struct result *result)
{
    TRY(require_freezing(plan, result));
    AUTO_CLOSE int folder = places_open_state(front->places, SCRATCH_FOLDER, &result->message);
    TRY(result_blame(result, VERDICT_ERROR, folder));
    AUTO_CLOSE int state = nameless_file_open(folder);
    if (state < 0)
        return result_fail(result, VERDICT_ERROR, "cannot write the fork's memory in %s: %s",
                           front->places->state.text, strerror(-state));
    TRY(freeze(plan, front, state, frozen, result));
    /* A monitor must not be able to write what it starts from. */
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", state);
    close_fd(&frozen->fds[FROZEN_STATE]);
    if ((frozen->fds[FROZEN_STATE] = open(path, O_RDONLY | O_CLOEXEC)) < 0)
        return result_blame(result, VERDICT_ERROR,
                            fail_errno(&result->message, "cannot read the fork's memory"));
    return 0;
}

/* Borrows from the job and the plan. */
static struct record make_record(const struct job *job, const struct plan *plan,
                                 const struct timeouts *timeouts)
{
    const struct task *task = &plan->task;
    struct limits limits = plan->origin ? plan->origin->limits : job->limits;
    limits.memory_bytes = task->limits.memory_bytes;
    limits.cpus = task->limits.cpus;
    limits.disk_bytes = task->limits.disk_bytes;
    limits.pids = task->limits.pids;
    /* A sandbox with state in it cannot start over at another level. */
    const struct isolation *level = plan->level->fallback ? plan->level->base : plan->level;
    const struct record *parent = job->sandbox && plan->origin ? &plan->origin->record : NULL;
    struct public_only public_only = job->public_only;
    for (size_t i = 0; parent && i < parent->allow.count; i++)
        public_only.entries[i] |= parent->public_only.entries[i];
    return (struct record){
        .setup = {.tenant = (char *)(job->tenant ?: DEFAULT_TENANT),
                  .isolation = (char *)level->name,
                  .image = (char *)plan->image_name,
                  .image_digest = plan->image.digest,
                  .user = (char *)task->user,
                  .workdir = (char *)task->workdir,
                  .has_sudo = plan_has_sudo(plan),
                  .env = task->env,
                  .limits = limits},
        .timeouts = timeouts_for(plan, timeouts),
        .allow = *plan->allow,
        .published = job->published,
        .public_only = public_only,
        .secrets = *plan->secrets,
        .upstream = parent ? parent->upstream : job->upstream.server,
        .caps = parent ? parent->caps : job->network_caps,
    };
}

static int put_inputs(const struct job *job, const struct job_front *front, struct sandbox_id *id,
                      struct result *result)
{
    struct job copy = {.sandbox = id->text, .tenant = job->tenant, .inputs = job->inputs};
    int status = job->inputs.count > 0 ? lasting_put_admitted(&copy, front, result) : 0;
    struct error unused;
    if (status < 0)
        lasting_remove(front->places, NULL, front->actor, id->text, -1, &unused);
    return status;
}

static int create(const struct admission *admission, const struct job_front *front,
                  struct sandbox_id *id, struct result *result)
{
    const struct plan *plan = &admission->plan;
    const struct job *job = &admission->gate.job;
    record_collect_garbage(front->places);
    CLEANUP(frozen_close) struct frozen parent = FROZEN_NONE;
    CLEANUP(credentials_free) struct credentials inherited = {0};
    if (job->sandbox) {
        TRY(lasting_network_credentials(front->places, &plan->origin->record, front->cancel_fd,
                                        &inherited, result));
        TRY(freeze_for_fork(plan, front, &parent, result));
    }
    const struct credentials own = {.secrets = job->secrets, .upstream = job->upstream};
    const struct record record = make_record(job, plan, admission->timeouts);
    const struct keeper_launch launch = {
        .places = front->places,
        .record = &record,
        .credentials = job->sandbox ? &inherited : &own,
        .asked = job->limits,
        .from = job->from ? &plan->origin->frozen : &parent,
        .max_cpu_time_ns = plan->max_cpu_time_ns,
        .cold = job->cold,
        .shares_disk = front->shares_disk,
        .cancel_fd = front->cancel_fd,
    };
    TRY(launch_keeper(&launch, id, result));
    return put_inputs(job, front, id, result);
}

int lasting_create(const struct job *job, const struct timeouts *timeouts,
                   const struct job_front *front, struct sandbox_id *id, struct result *result)
{
    CLEANUP(admission_close)
    struct admission admission = {.operation = lasting_operation_of(job), .timeouts = timeouts};
    int status =
        lasting_pass(&admission, job, front, result) ?: create(&admission, front, id, result);
    return lasting_end(&admission, job, front, id->text, result, status);
}

int lasting_snapshot(const struct job *job, const char *name, const struct job_front *front,
                     struct result *result)
{
    CLEANUP(plan_free) struct plan plan = {0};
    TRY(lasting_admit(&plan, job, front, result));
    TRY(require_freezing(&plan, result));
    const struct setup *setup = &plan.origin->record.setup;
    CLEANUP(snapshot_draft_close) struct snapshot_draft draft = SNAPSHOT_NO_DRAFT;
    CLEANUP(frozen_close) struct frozen frozen = FROZEN_NONE;
    int status = snapshot_begin(&draft, front->places, setup->tenant, name, &result->message);
    if (status == 0) {
        TRY(freeze(&plan, front, draft.state_fd, &frozen, result));
        TRY(lasting_record(job, front, "snapshot", name, result));
        status = snapshot_commit(&draft, setup, &frozen, &result->message);
    }
    bool mistake = status == -EEXIST || status == -EINVAL;
    return lasting_conclude(
        result, result_blame(result, mistake ? VERDICT_INVALID : VERDICT_ERROR, status));
}

int lasting_remove(const struct places *places, const char *tenant, const char *actor,
                   const char *id, int cancel_fd, struct error *error)
{
    CLEANUP(record_free) struct record record = {0};
    TRY(record_find(&record, places, tenant, id, error));
    struct result result = {0};
    struct wire_message answer;
    CLEANUP(frozen_close) struct frozen files = FROZEN_NONE;
    AUTO_CLOSE int keeper = wire_ask(places, &record.id, WIRE_REMOVE, NULL, -1, &result);
    int status = keeper < 0 ? keeper : wire_await(keeper, cancel_fd, &answer, &files, &result);
    *error = result.message;
    const struct audit_subject subject = {
        .places = places, .tenant = record.setup.tenant, .actor = actor};
    /* The keeper acts on a request that has been sent, whether or not anyone waits for it. */
    if (keeper >= 0)
        audit_removal(&subject, "rm", json_pack("{s:s}", "sandbox", record.id.text));
    return status == -ENOENT ? 0 : status; /* it was ending anyway */
}

int lasting_remove_snapshot(const struct places *places, const char *tenant, const char *actor,
                            const char *name, struct error *error)
{
    TRY(snapshot_remove(places, tenant, name, error));
    const struct audit_subject subject = {.places = places, .tenant = tenant, .actor = actor};
    audit_removal(&subject, "snapshot_rm", json_pack("{s:s}", "snapshot", name));
    return 0;
}

json_t *lasting_describe(const struct record *record)
{
    const struct timeouts *timeouts = &record->timeouts;
    int64_t end_ns =
        record->created_ns + MIN(timeouts->lifetime_ns, INT64_MAX - record->created_ns);
    json_t *object =
        json_pack("{ss so so sf si}", "id", record->id.text, "created",
                  listing_time(record->created_ns), "expires", listing_time(end_ns), "idle_timeout",
                  (double)timeouts->idle_ns / NS_PER_SECOND, "keeper_pid", record->keeper_pid);
    if (lasting_network_describe(record, object) < 0)
        json_decref(TAKE(object));
    return listing_add_setup(object, &record->setup);
}

static int add_to_list(const struct record *record, void *array)
{
    return listing_insert(array, lasting_describe(record), "created");
}

int lasting_list(const struct places *places, const char *tenant, json_t *array,
                 struct error *error)
{
    return record_each(places, tenant, add_to_list, array, error);
}

unsigned lasting_collect_garbage(const struct places *places)
{
    return record_collect_garbage(places) + snapshot_collect_garbage(places);
}
