#include "mayfly/fronts/mcp/actions.h"
#include "mayfly/fronts/mcp/content.h"
#include "mayfly/job/labels.h"
#include "mayfly/plan/sandbox_json.h"
#include "mayfly/run/pause.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

static int find(const struct mcp_use *use, const char *id, struct record *record,
                struct error *error)
{
    return record_find(record, use->front.places, NULL, id, error);
}

static int answer_with_sandbox(struct mcp_use *use)
{
    CLEANUP(record_free) struct record record = {0};
    TRY(find(use, use->job.sandbox, &record, &use->result.message));
    return mcp_answer(use, lasting_describe_for_client(&record));
}

int mcp_create_sandbox(struct mcp_use *use)
{
    struct timeouts timeouts = use->session->timeouts;
    struct error *error = &use->result.message;
    struct sandbox_id id;
    TRY(mcp_begin_fresh(use) ?: timeouts_take_json(&timeouts, use->arguments, error));
    TRY(labels_take_json(&use->job.labels, use->arguments, error));
    TRY(mcp_session_create(use->session, &use->job, timeouts, &use->front, &id, &use->result));
    json_object_set_new(use->structured, "id", json_string(id.text));
    return mcp_content_add_text(use->content, "%s", id.text);
}

static int add_line(struct mcp_use *use, const struct record *record)
{
    json_auto_t *labels = labels_to_json(&record->labels);
    AUTO_FREE char *words = record->labels.count ? json_dumps(labels, 0) : NULL;
    return mcp_content_add_text(
        use->content, "%s (image %s, memory %s%s%s%s)", record->id.text, record->setup.image,
        format_size(record->setup.limits.memory_bytes).text, record->is_paused ? ", paused" : "",
        words ? ", labels " : "", words ?: "");
}

int mcp_list_sandboxes(struct mcp_use *use)
{
    TRY(labels_take_json(&use->job.labels, use->arguments, &use->result.message));
    json_auto_t *all = json_array();
    struct sandbox_id ids[MCP_MAX_SANDBOXES];
    size_t count = mcp_session_list(use->session, ids);
    for (size_t i = 0; i < count; i++) {
        CLEANUP(record_free) struct record record = {0};
        if (find(use, ids[i].text, &record, &(struct error){0}) < 0 ||
            !labels_match(&record.labels, &use->job.labels))
            continue;
        TRY(json_array_append_new(all, lasting_describe_for_client(&record)) < 0
                ? -ENOMEM
                : add_line(use, &record));
    }
    use->result.verdict = VERDICT_OK;
    json_object_set(use->structured, "sandboxes", all);
    return json_array_size(use->content) ? 0 : mcp_content_add_text(use->content, "none");
}

int mcp_remove_sandbox(struct mcp_use *use)
{
    struct result *result = &use->result;
    const char *id = mcp_word(use, "sandbox");
    TRY(mcp_session_check(use->session, id, &result->message));
    int status = lasting_remove(use->front.places, NULL, use->front.actor, id, use->front.cancel_fd,
                                &result->message);
    TRY(result_blame(result, VERDICT_ERROR, status));
    result->verdict = VERDICT_OK;
    return mcp_content_add_text(use->content, "removed %s", id);
}

int mcp_pause_sandbox(struct mcp_use *use)
{
    TRY(mcp_begin_in_sandbox(use) ?: lasting_pause(&use->job, &use->front, &use->result));
    return answer_with_sandbox(use);
}

int mcp_resume_sandbox(struct mcp_use *use)
{
    TRY(mcp_begin_in_sandbox(use) ?: lasting_resume(&use->job, &use->front, &use->result));
    return answer_with_sandbox(use);
}

/* The server's --lifetime is a limit, and the model cannot raise those. */
static int check_lifetime(struct mcp_use *use, int64_t left_ns)
{
    int64_t lifetime_ns = use->session->timeouts.lifetime_ns ?: USUAL_LIFETIME_NS;
    CLEANUP(record_free) struct record record = {0};
    TRY(find(use, use->job.sandbox, &record, &use->result.message));
    if (left_ns > lifetime_ns - (realtime_ns() - record.created_ns))
        return result_fail(&use->result, VERDICT_DENIED,
                           "a sandbox of this server lives for at most %s from its start",
                           format_duration(lifetime_ns).text);
    return 0;
}

int mcp_extend_sandbox(struct mcp_use *use)
{
    int64_t left_ns = 0;
    TRY(mcp_begin_in_sandbox(use) ?: mcp_read_scalar(use, "seconds", set_duration, &left_ns));
    TRY(check_lifetime(use, left_ns));
    TRY(lasting_extend(&use->job, left_ns, &use->front, &use->result));
    return answer_with_sandbox(use);
}
