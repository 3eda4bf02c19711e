#include "mayfly/run/contexts.h"

#include <string.h>

#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "mayfly/run/lasting_admit.h"
#include "mayfly/run/visit.h"

static int ask(struct visit *visit, const struct job *job, enum context_action action,
               const char *name, const struct job_front *front, struct result *result)
{
    const struct frame_contexts request = {action};
    TRY(visit_open(visit, job, (struct visit_purpose){.needs = "contexts"}, front, result));
    if (action != CONTEXTS_LIST)
        TRY(lasting_record(job, front, action == CONTEXT_REMOVE ? "context_rm" : "context_restart",
                           NULL, result));
    return link_send_parts(&visit->link, FRAME_CONTEXTS, &request, sizeof request, name,
                           strlen(name));
}

int contexts_list(const struct job *job, const struct job_front *front, json_t *array,
                  struct result *result)
{
    AUTO_VISIT(visit);
    TRY(ask(&visit, job, CONTEXTS_LIST, "", front, result));
    for (size_t count = 0;; count++) {
        struct frame frame;
        size_t offset = 0;
        TRY(link_next(&visit.link, &frame));
        if (frame.type == FRAME_DONE)
            return lasting_conclude(result, 0);
        const char *name = frame_next_text(&frame, &offset);
        const char *workdir = frame_next_text(&frame, &offset);
        if (frame.type != FRAME_CONTEXT || !workdir || !text_is_name(name) ||
            count == 2 * MAX_CONTEXTS)
            return link_violation(&visit.link, "an impossible context");
        if (json_array_append_new(
                array, json_pack("{ss so}", "name", name, "workdir", json_any_string(workdir))) < 0)
            return result_blame(result, VERDICT_ERROR, -ENOMEM);
    }
}

int context_end(const struct job *job, const char *name, enum context_action action,
                const struct job_front *front, struct result *result)
{
    if (!text_is_name(name)) {
        result->os_error = ENOENT;
        return result_fail(result, VERDICT_INVALID, "the sandbox has no context '%s'",
                           escaped(name).text);
    }
    AUTO_VISIT(visit);
    TRY(ask(&visit, job, action, name, front, result));
    return lasting_conclude(result, link_expect(&visit.link, FRAME_DONE));
}
