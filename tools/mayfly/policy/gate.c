#include "mayfly/policy/gate.h"

#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "mayfly/policy/admit.h"
#include "mayfly/policy/bounds.h"
#include "mayfly/policy/description.h"
#include "mayfly/policy/read_only.h"
#include "mayfly/policy/stop.h"
#include "vmm/base/cleanup.h"

/* Polled, because changes from the other side of the rig raise no event. */
#define POLL_MS 100

#define MAX_META_SHOWN (16 << 10)
#define MAX_META_PARSED 4000 /* or it could nest too deeply to be read back */

static bool is_null_device(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 3);
}

static struct candidate candidate_of(const struct gate *gate)
{
    int input_fd = gate->input_fd;
    bool runs = gate->operation == OPERATION_RUN || gate->operation == OPERATION_EXEC;
    const struct job *job = &gate->job;
    bool is_streamed = job->detach ? job->open_stdin || job_has_terminal(job)
                                   : input_fd >= 0 && !is_null_device(input_fd);
    return (struct candidate){
        .job = &gate->job,
        .plan = gate->plan,
        .operation = gate->operation,
        .timeouts = gate->timeouts,
        .streamed_stdin = runs && is_streamed,
    };
}

static int pin_files(struct gate *gate, struct result *result)
{
    bool any_on_host = false;
    for (size_t i = 0; i < gate->job.inputs.count; i++)
        any_on_host |= gate->job.inputs.items[i].host_path != NULL;
    if (!any_on_host)
        return 0;
    TRY(pinned_take(&gate->pinned, &gate->job.inputs, gate->plan->task.limits.disk_bytes,
                    gate->places, gate->cancel_fd, result));
    gate->job.inputs = gate->pinned.files;
    return 0;
}

static const struct hit *first_hit(const struct hits *hits, enum action action)
{
    for (size_t i = 0; i < hits->count; i++)
        if (hits->items[i].action == action)
            return &hits->items[i];
    return NULL;
}

static int fail_for_hit(const struct hit *hit, const char *deed, struct result *result)
{
    const char *message = hit->undecided ? NULL : hit->rule->message;
    return result_fail(result, VERDICT_DENIED, "the rule \"%s\" in %s %s: %s%s%s", hit->rule->name,
                       hit->file->path, deed, hit->reason, message ? ". " : "", message ?: "");
}

int gate_judge(struct gate *gate, const struct job *job, struct result *result)
{
    const struct policy *policy = gate->policy;
    gate->job = *job;
    TRY(stop_check(gate->places, job_tenant(job), result));
    TRY(policy_admit(policy, &gate->job, gate->timeouts, gate->plan, result));
    TRY(front_admit(&gate->max, job, gate->plan, result));
    bool is_confined = gate->max.read_only || (job->as_user && gate->plan->task.limits.read_only);
    TRY(read_only_confine(policy, is_confined, job, &gate->confined, result));
    gate->job.inputs.items = gate->confined ?: job->inputs.items;
    if (!policy_has_rules(policy))
        return 0;
    const struct candidate candidate = candidate_of(gate);
    if (filter_needs_files(policy, &candidate))
        TRY(pin_files(gate, result));
    int status = filter_run(policy, &candidate, gate->cancel_fd, &gate->hits);
    if (status == -ECANCELED)
        return result_fail(result, VERDICT_CANCELLED, "the job was cancelled");
    TRY(result_blame(result, VERDICT_ERROR, status));
    const struct hit *denial = first_hit(&gate->hits, ACTION_DENY);
    return denial ? fail_for_hit(denial, "denies the job", result) : 0;
}

static int record(const struct gate *gate, json_t *details, struct result *result)
{
    const char *policy_hash = gate->policy->digest.text;
    json_t *common = json_pack("{s:s, s:s?}", "operation", operation_names[gate->operation],
                               "policy_hash", policy_hash[0] ? policy_hash : NULL);
    if (json_object_update_new(details, common) < 0)
        json_decref(TAKE(details));
    struct error error;
    if (audit_write(&gate->subject, "decision", details, &error) < 0)
        return result_fail(result, VERDICT_ERROR, "%s", error.text);
    return 0;
}

static int add_flag(struct texts *flags, const char *name)
{
    for (size_t i = 0; i < flags->count; i++)
        if (strcmp(flags->items[i], name) == 0)
            return 0;
    return texts_add(flags, name);
}

/* A hit's reason is left out, since it can name the job's files. */
static int record_hits(const struct gate *gate, struct result *result)
{
    for (size_t i = 0; i < gate->hits.count; i++) {
        const struct hit *hit = &gate->hits.items[i];
        if (hit->action == ACTION_FLAG)
            TRY(result_blame(result, VERDICT_ERROR, add_flag(&result->flags, hit->rule->name)));
        TRY(record(gate,
                   json_pack("{s:s, s:s, s:s, s:s*, s:o*}", "decision", "rule", "rule",
                             hit->rule->name, "action", action_names[hit->action], "part",
                             hit->rule->pattern ? part_names[hit->part] : NULL, "gave_up",
                             hit->undecided ? json_true() : NULL),
                   result));
    }
    return 0;
}

static int judge_and_record(struct gate *gate, const struct job *job, struct result *result)
{
    int status = gate_judge(gate, job, result);
    TRY(record_hits(gate, result));
    if (status == 0 || result->verdict != VERDICT_DENIED)
        return status;
    const char *ceiling = result->message.text;
    TRY(record(gate,
               json_pack("{s:s, s:s, s:o*}", "decision", "denied", "by", "policy", "reason",
                         gate->hits.count ? NULL : json_text(ceiling, strlen(ceiling))),
               result));
    return status;
}

static json_t *describe_hits(const struct hits *hits)
{
    json_auto_t *list = json_array();
    for (const struct hit *hit = hits->items; hit < hits->items + hits->count; hit++)
        if (json_array_append_new(list,
                                  json_pack("{s:s, s:s, s:o, s:s*, s:O*}", "name", hit->rule->name,
                                            "action", action_names[hit->action], "reason",
                                            json_text(hit->reason, strlen(hit->reason)), "message",
                                            hit->rule->message, "match", hit->match)) < 0)
            return NULL;
    return json_incref(list);
}

/* What is long, or cannot be parsed, is given as text. */
static json_t *describe_meta(const struct blob *meta)
{
    char text[MAX_META_SHOWN];
    ssize_t size = meta ? blob_read(meta, 0, text, sizeof text) : 0;
    if (size <= 0)
        return NULL;
    if ((uint64_t)size < meta->size)
        return json_sprintf("%.*s...", (int)text_whole_length(text, (size_t)size), text);
    bool may_be_deep = size > MAX_META_PARSED;
    return (may_be_deep ? NULL : json_loadb(text, (size_t)size, JSON_DECODE_ANY, NULL))
               ?: json_text(text, (size_t)size);
}

static int ask(const struct gate *gate, struct approval_owner *owner, struct digest *digest,
               struct result *result)
{
    const struct candidate candidate = candidate_of(gate);
    json_auto_t *job = description_make(&candidate);
    json_auto_t *rules = describe_hits(&gate->hits);
    TRY(result_blame(result, VERDICT_ERROR, rules ? description_digest(job, digest) : -ENOMEM));
    /* After the digest, since it makes no difference to what runs. */
    json_object_set_new(job, "meta", describe_meta(gate->meta));
    const struct approval_request request = {
        &gate->subject, owner, rules, job, *digest, policy_approval_timeout_ns(gate->policy)};
    TRY(result_blame(result, VERDICT_ERROR,
                     approval_ask(gate->places, &request, &result->message)));
    const struct hit *hit = first_hit(&gate->hits, ACTION_APPROVE);
    if (gate->listener)
        gate->listener->hear(gate->listener, &gate->subject, hit->rule);
    if (!gate->on_held)
        return 0;
    CLEANUP(result_free) struct result notice = {0};
    fail_for_hit(hit, "holds the job", &notice);
    gate->on_held(gate->subject.job_id, notice.message.text);
    return 0;
}

static int redeem(const struct gate *gate, const struct digest *digest, struct result *result)
{
    int state = approval_redeem(gate->places, gate->subject.job_id, digest, &result->message);
    TRY(result_blame(result, VERDICT_ERROR, state));
    if (state == APPROVAL_APPROVED || state == APPROVAL_PENDING)
        return state;
    return result_blame(result, VERDICT_DENIED, -EPERM);
}

static int ask_and_wait(const struct gate *gate, struct result *result)
{
    const char *id = gate->subject.job_id;
    CLEANUP(approval_owner_close) struct approval_owner owner = {0};
    struct digest digest;
    TRY(ask(gate, &owner, &digest, result));
    job_evict(&gate->job);
    if (gate->before_waiting)
        gate->before_waiting(gate->context);
    int state = APPROVAL_PENDING;
    while (state == APPROVAL_PENDING) {
        if (poll(&(struct pollfd){.fd = gate->cancel_fd, .events = POLLIN}, 1, POLL_MS) > 0) {
            approval_withdraw(gate->places, id, &result->message);
            return result_fail(result, VERDICT_CANCELLED, "the job was withdrawn while held");
        }
        if (stop_check(gate->places, gate->subject.tenant, result) < 0)
            return approval_withdraw(gate->places, id, &(struct error){0}) ?: -EPERM;
        if (approval_poll(gate->places, id) != APPROVAL_PENDING)
            TRY(state = redeem(gate, &digest, result));
    }
    return 0;
}

/* A front that overlooks `pending` has a denial. */
static int leave_pending(struct gate *gate, struct result *result)
{
    gate->is_pending = gate->hold->pending = true;
    return result_fail(result, VERDICT_DENIED, "the job is held for approval");
}

/* An approver's word counts even if the policy would no longer ask for it. */
static int resume(struct gate *gate, const struct job *job, struct result *result)
{
    int status = judge_and_record(gate, job, result) ?: pin_files(gate, result);
    struct error unused;
    if (status < 0 && result->verdict != VERDICT_ERROR && result->verdict != VERDICT_CANCELLED)
        approval_withdraw(gate->places, gate->subject.job_id, &unused);
    TRY(status);
    const struct candidate candidate = candidate_of(gate);
    json_auto_t *description = description_make(&candidate);
    struct digest digest;
    TRY(result_blame(result, VERDICT_ERROR, description_digest(description, &digest)));
    TRY(status = redeem(gate, &digest, result));
    return status == APPROVAL_PENDING ? leave_pending(gate, result) : 0;
}

static int decide(struct gate *gate, const struct job *job, struct result *result)
{
    if (gate->hold) {
        gate->hold->pending = false;
        enum approval_state state =
            gate->may_be_held ? approval_poll(gate->places, gate->subject.job_id) : APPROVAL_NONE;
        if (state == APPROVAL_PENDING)
            return leave_pending(gate, result);
        if (state != APPROVAL_NONE)
            return resume(gate, job, result);
    }
    TRY(judge_and_record(gate, job, result));
    if (gate->hits.action != ACTION_APPROVE)
        return 0;
    if (!gate->hold)
        return ask_and_wait(gate, result);
    struct digest digest;
    TRY(ask(gate, gate->hold->owner, &digest, result));
    return leave_pending(gate, result);
}

int gate_pass(struct gate *gate, const struct job *job, const struct audit_subject *subject,
              struct result *result)
{
    const struct hold *hold = gate->hold;
    gate->subject = *subject;
    TRY(decide(gate, job, result));
    return hold && hold->must_not_start ? leave_pending(gate, result) : 0;
}

bool gate_needed_approval(const struct gate *gate)
{
    return first_hit(&gate->hits, ACTION_APPROVE);
}

void gate_close(struct gate *gate)
{
    free(TAKE(gate->confined));
    pinned_free(&gate->pinned);
    hits_free(&gate->hits);
}
