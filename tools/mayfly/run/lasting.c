#include "mayfly/run/lasting.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "mayfly/common/files.h"
#include "mayfly/job/labels.h"
#include "mayfly/job/mount.h"
#include "mayfly/run/lasting_admit.h"
#include "mayfly/sandbox/lasting_network.h"
#include "mayfly/sandbox/launch.h"
#include "mayfly/sandbox/listing.h"
#include "mayfly/sandbox/paused.h"
#include "mayfly/sandbox/snapshot_store.h"
#include "vmm/base/io.h"

#define REMOVE_RETRY_MS 20

/* When a paused sandbox expires. Clients count on a date there. */
#define NEVER "9999-12-31T23:59:59Z"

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
        .setup = {.tenant = (char *)job_tenant(job),
                  .isolation = (char *)level->name,
                  .image = (char *)plan->image_name,
                  .image_digest = plan->image.digest,
                  .user = (char *)task->user,
                  .workdir = (char *)task->workdir,
                  .has_sudo = plan_has_sudo(plan),
                  .env = task->env,
                  .limits = limits},
        .timeouts = timeouts_for(plan, timeouts),
        .mounts = *plan->mounts,
        .allow = *plan->allow,
        .published = job->published,
        .public_only = public_only,
        .secrets = *plan->secrets,
        .upstream = parent ? parent->upstream : job->upstream.server,
        .caps = parent ? parent->caps : job->network_caps,
        .front_data = job->front_data,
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

/* A fork has its parent's, and then its own. */
static int merge_labels(struct texts *labels, const struct job *job, const struct plan *plan,
                        struct error *error)
{
    if (job->sandbox)
        TRY(texts_add_all(labels, &plan->origin->record.labels));
    for (size_t i = 0; i < job->labels.count; i++)
        TRY(set_label(labels, job->labels.items[i], error));
    return 0;
}

static int create(const struct admission *admission, const struct job_front *front,
                  struct sandbox_id *id, struct result *result)
{
    const struct plan *plan = &admission->plan;
    const struct job *job = &admission->gate.job;
    record_collect_garbage(front->places);
    CLEANUP(texts_free) struct texts labels = {0};
    TRY(result_blame(result, VERDICT_INVALID, merge_labels(&labels, job, plan, &result->message)));
    CLEANUP(frozen_close) struct frozen parent = FROZEN_NONE;
    CLEANUP(credentials_free) struct credentials inherited = {0};
    if (job->sandbox) {
        TRY(lasting_network_credentials(front->places, &plan->origin->record, front->cancel_fd,
                                        &inherited, result));
        TRY(freeze_for_fork(plan, front, &parent, result));
    }
    const struct credentials own = {.secrets = job->secrets, .upstream = job->upstream};
    const struct credentials *credentials = job->sandbox ? &inherited : &own;
    struct record record = make_record(job, plan, admission->timeouts);
    record.labels = labels;
    record.approved_ns = gate_needed_approval(&admission->gate) ? record.timeouts.lifetime_ns : 0;
    if (timeouts_pause_by_themselves(&record.timeouts) && record.mounts.count > 0)
        return result_fail(result, VERDICT_INVALID, MOUNTS_CANNOT_BE_SAVED);
    if (timeouts_pause_by_themselves(&record.timeouts))
        TRY(result_blame(result, VERDICT_INVALID,
                         paused_check(plan->level, credentials, &result->message)));
    const struct keeper_launch launch = {
        .places = front->places,
        .record = &record,
        .credentials = credentials,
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
        status = snapshot_commit(&draft, job->sandbox, setup, &frozen, &result->message);
    }
    bool mistake = status == -EEXIST || status == -EINVAL;
    return lasting_conclude(
        result, result_blame(result, mistake ? VERDICT_INVALID : VERDICT_ERROR, status));
}

/* Returns 1 if the sandbox was pausing or resuming, and is still there. */
static int try_to_remove(const struct places *places, const struct record *record, int cancel_fd,
                         bool *was_asked, struct error *error)
{
    if (record->is_paused) {
        int status = paused_remove(places, &record->id, error);
        *was_asked = status == 0;
        return status == -EWOULDBLOCK ? 1 : status;
    }
    struct result result = {0};
    CLEANUP(frozen_close) struct frozen files = FROZEN_NONE;
    AUTO_CLOSE int keeper = wire_ask(places, &record->id, WIRE_REMOVE, NULL, -1, &result);
    int status = keeper < 0
                     ? keeper
                     : wire_await(keeper, cancel_fd, &(struct wire_message){0}, &files, &result);
    *error = result.message;
    /* The keeper acts on a request that has been sent, whether or not anyone waits for it. */
    *was_asked = keeper >= 0;
    if (status == WIRE_WAS_PAUSED || status == -ENOENT) /* or it was ending anyway */
        return record_has_paused_files(places, &record->id);
    return status;
}

int lasting_remove(const struct places *places, const char *tenant, const char *actor,
                   const char *id, int cancel_fd, struct error *error)
{
    for (;;) {
        CLEANUP(record_free) struct record record = {0};
        TRY(record_find(&record, places, tenant, id, error));
        bool was_asked = false;
        int status = try_to_remove(places, &record, cancel_fd, &was_asked, error);
        const struct audit_subject subject = {
            .places = places, .tenant = record.setup.tenant, .actor = actor};
        if (status <= 0 && was_asked)
            audit_removal(&subject, "rm", json_pack("{s:s}", "sandbox", record.id.text));
        if (status <= 0)
            return status;
        if (poll(&(struct pollfd){.fd = cancel_fd, .events = POLLIN}, 1, REMOVE_RETRY_MS) > 0)
            return fail(error, ECANCELED, "cancelled while waiting for the sandbox");
    }
}

static int add_if_running(const struct record *record, void *ids)
{
    return record->is_paused ? 0 : texts_add(ids, record->id.text);
}

int lasting_remove_running(const struct audit_subject *subject, int cancel_fd, struct error *error)
{
    CLEANUP(texts_free) struct texts ids = {0};
    TRY(record_each(subject->places, subject->tenant, add_if_running, &ids, error));
    int failure = 0;
    for (size_t i = 0; i < ids.count; i++) {
        struct error cause;
        int status = lasting_remove(subject->places, subject->tenant, subject->actor, ids.items[i],
                                    cancel_fd, &cause);
        if (status < 0 && status != -ENOENT) {
            failure = status;
            *error = cause;
        }
    }
    return failure ?: (int)ids.count;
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
    json_t *object = json_pack(
        "{ss ss so so so sf ss so}", "id", record->id.text, "state",
        record->is_paused ? "paused" : "running", "labels", labels_to_json(&record->labels),
        "created", listing_time(record->created_ns), "expires",
        record->is_paused ? json_string(NEVER) : listing_time(lasting_end_ns(record)),
        "idle_timeout", (double)timeouts->idle_ns / NS_PER_SECOND, "on_idle",
        timeouts->on_idle == ON_IDLE_PAUSE ? "pause" : "remove", "keeper_pid",
        record->is_paused ? json_null() : json_integer(record->keeper_pid));
    if (lasting_network_describe(record, object) < 0 ||
        (record->is_paused &&
         json_object_set_new(object, "size_bytes", json_integer((json_int_t)record->stored_bytes))))
        json_decref(TAKE(object));
    return listing_add_setup(object, &record->setup);
}

json_t *lasting_describe_for_client(const struct record *record)
{
    json_t *object = lasting_describe(record);
    json_object_del(object, "keeper_pid");
    return object;
}

int64_t lasting_end_ns(const struct record *record)
{
    return record->since_ns +
           MIN(record->timeouts.lifetime_ns - record->spent_ns, INT64_MAX - record->since_ns);
}

struct sandbox_listing {
    const struct texts *labels;
    json_t *array;
};

static int add_to_list(const struct record *record, void *context)
{
    const struct sandbox_listing *listing = context;
    if (!labels_match(&record->labels, listing->labels))
        return 0;
    return listing_insert(listing->array, lasting_describe(record), "created");
}

int lasting_list(const struct places *places, const char *tenant, const struct texts *labels,
                 json_t *array, struct error *error)
{
    return record_each(places, tenant, add_to_list, &(struct sandbox_listing){labels, array},
                       error);
}

struct orphan_sweep {
    const struct places *places;
    unsigned removed;
};

/* A paused sandbox has no keeper to end it with its creator. */
static int remove_if_orphan(const struct record *record, void *context)
{
    struct orphan_sweep *sweep = context;
    if (record->is_paused && record->owner_pid && kill(record->owner_pid, 0) < 0 && errno == ESRCH)
        sweep->removed += paused_remove(sweep->places, &record->id, &(struct error){0}) == 0;
    return 0;
}

unsigned lasting_remove_orphans(const struct places *places)
{
    struct orphan_sweep sweep = {places, 0};
    record_each(places, NULL, remove_if_orphan, &sweep, &(struct error){0});
    return sweep.removed;
}

unsigned lasting_collect_garbage(const struct places *places)
{
    unsigned removed = record_collect_garbage(places);
    return removed + lasting_remove_orphans(places) + snapshot_collect_garbage(places);
}
