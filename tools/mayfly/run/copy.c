/* Files into and out of a lasting sandbox. */
#include <string.h>

#include "mayfly/agent/download.h"
#include "mayfly/agent/upload.h"
#include "mayfly/common/text.h"
#include "mayfly/run/lasting.h"
#include "mayfly/run/lasting_admit.h"
#include "mayfly/run/visit.h"
#include "vmm/base/units.h"

#define FOR_FILES ((struct visit_purpose){.has_files = true})

static bool can_follow(const struct visit *visit)
{
    return visit->link.agent_version >= PROTOCOL_FAITHFUL_FILES;
}

static int ask_for(struct visit *visit, const char *path, bool follows,
                   const struct frame_fetch *limits)
{
    if (strlen(path) > ENTRY_MAX_PATH)
        return result_fail(visit->link.result, VERDICT_INVALID, "the path %.60s... is too long",
                           path);
    enum frame_type request = follows && can_follow(visit) ? FRAME_FETCH_TARGET : FRAME_FETCH;
    return link_send_parts(&visit->link, request, limits, sizeof *limits, path, strlen(path));
}

int lasting_put_admitted(const struct job *job, const struct job_front *front,
                         struct result *result)
{
    AUTO_VISIT(visit);
    TRY(visit_open(&visit, job, FOR_FILES, front, result));
    struct upload upload = {.link = &visit.link,
                            .max_bytes = visit.plan.task.limits.disk_bytes,
                            .as_user = job->as_user};
    TRY(upload_files(&upload, &job->inputs));
    TRY(link_send(&visit.link, FRAME_PING, NULL, 0));
    return lasting_conclude(result, link_expect(&visit.link, FRAME_DONE));
}

int lasting_put(const struct job *job, const struct job_front *front, struct result *result)
{
    CLEANUP(admission_close) struct admission admission = {.operation = OPERATION_COPY_IN};
    int status = lasting_pass(&admission, job, front, result)
                     ?: lasting_put_admitted(&admission.gate.job, front, result);
    return lasting_end(&admission, job, front, NULL, result, status);
}

static const char *advice_on_links(const struct visit *visit, bool follows)
{
    if (!can_follow(visit))
        return "; a sandbox from an earlier release cannot follow a link, so name the target";
    return follows ? "" : "; to follow a link, use -L";
}

int lasting_get(const struct job *job, const char *path, bool follows, const char *name,
                const struct job_front *front, struct result *result)
{
    AUTO_VISIT(visit);
    TRY(lasting_pass_reading(job, front, result));
    TRY(visit_open(&visit, job, FOR_FILES, front, result));
    TRY(lasting_record(job, front, "cp_out", NULL, result));
    const struct frame_fetch caps = {
        .bytes = limits_bytes_out(&visit.plan.task.limits, front->out_fd < 0),
        .entries = MAX_FILES_IN,
        .depth = MAX_DEPTH_OUT,
    };
    TRY(ask_for(&visit, path, follows, &caps));
    int past_limit = download_as(&visit.link, front->out_fd, name, &caps);
    TRY(past_limit);
    result->truncated = past_limit;
    if (past_limit)
        return result_fail(result, VERDICT_OUTPUT_LIMIT,
                           "%s passes the cap of %s, %u entries or %u levels: copy it in parts",
                           escaped(path).text, format_size(caps.bytes).text, caps.entries,
                           caps.depth);
    const struct texts *left_out = &result->files_left_out;
    if (left_out->count > 0 && strcmp(left_out->items[0], name) == 0)
        return result_fail(result, VERDICT_INVALID,
                           "cannot copy %s: it must be a file or folder that the user can read, "
                           "and nothing of another kind may be in its way%s",
                           escaped(path).text, advice_on_links(&visit, follows));
    return lasting_conclude(result, 0);
}

int lasting_has_folder(const struct job *job, const char *path, const struct job_front *front,
                       struct result *result)
{
    AUTO_VISIT(visit);
    TRY(visit_open(&visit, job, FOR_FILES, front, result));
    TRY(ask_for(&visit, path, true, &(struct frame_fetch){.bytes = 1, .entries = 1, .depth = 1}));
    struct frame frame;
    int status = link_next(&visit.link, &frame);
    if (status == 0 && frame.type == FRAME_TIME)
        status = link_next(&visit.link, &frame);
    if (status < 0) /* the agent refuses a path that does not exist */
        return lasting_conclude(result, result->verdict == VERDICT_INVALID ? 0 : status);
    struct frame_entry entry;
    frame_read(&frame, &entry, sizeof entry);
    return lasting_conclude(result, frame.type == FRAME_ENTRY && entry.kind == ENTRY_FOLDER);
}
