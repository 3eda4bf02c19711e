#include "mayfly/fronts/mcp/session.h"

#include <inttypes.h>
#include <string.h>

#include "mayfly/common/text.h"
#include "mayfly/sandbox/origin.h"
#include "vmm/base/cleanup.h"

int mcp_session_find_ceilings(struct mcp_session *session, struct error *error)
{
    const struct job *defaults = &session->defaults;
    struct origin *origin = NULL;
    int status = defaults->from ? origin_open(&origin, defaults, session->places, error) : 0;
    if (status == 0) {
        struct limits usual =
            limits_with_defaults(origin ? &origin->limits : &defaults->limits, true);
        session->max = (struct limits){.memory_bytes = usual.memory_bytes,
                                       .timeout_ns = usual.timeout_ns,
                                       .read_only = usual.read_only};
    }
    origin_free(origin);
    return status;
}

static bool has_ended(const struct mcp_session *session, const struct sandbox_id *id)
{
    CLEANUP(record_free) struct record record = {0};
    struct error unused;
    return record_find(&record, session->places, NULL, id->text, &unused) == -ENOENT;
}

/* The caller holds the lock. */
static void forget_ended(struct mcp_session *session)
{
    size_t kept = 0;
    for (size_t i = 0; i < session->sandbox_count; i++)
        if (!has_ended(session, &session->sandboxes[i]))
            session->sandboxes[kept++] = session->sandboxes[i];
    session->sandbox_count = kept;
}

static bool reserve(struct mcp_session *session)
{
    pthread_mutex_lock(&session->lock);
    forget_ended(session);
    bool has_room = session->sandbox_count + session->starting_count < session->max_sandboxes;
    session->starting_count += has_room;
    pthread_mutex_unlock(&session->lock);
    return has_room;
}

int mcp_session_create(struct mcp_session *session, const struct job *job, struct timeouts timeouts,
                       const struct job_front *front, struct sandbox_id *id, struct result *result)
{
    if (!reserve(session))
        return result_fail(result, VERDICT_DENIED,
                           "the most sandboxes at once is %" PRIu64
                           ": use or remove one that list_sandboxes shows, or run code without one",
                           session->max_sandboxes);
    timeouts.ends_with_creator = true;
    int status = lasting_create(job, &timeouts, front, id, result);
    pthread_mutex_lock(&session->lock);
    session->starting_count--;
    if (status == 0)
        session->sandboxes[session->sandbox_count++] = *id;
    pthread_mutex_unlock(&session->lock);
    return status;
}

size_t mcp_session_list(struct mcp_session *session, struct sandbox_id ids[MCP_MAX_SANDBOXES])
{
    pthread_mutex_lock(&session->lock);
    forget_ended(session);
    size_t count = session->sandbox_count;
    memcpy(ids, session->sandboxes, count * sizeof *ids);
    pthread_mutex_unlock(&session->lock);
    return count;
}

int mcp_session_check(struct mcp_session *session, const char *id, struct error *error)
{
    struct sandbox_id ids[MCP_MAX_SANDBOXES];
    for (size_t i = mcp_session_list(session, ids); i-- > 0;)
        if (strcmp(ids[i].text, id) == 0)
            return 0;
    return fail(error, ENOENT, "there is no sandbox '%s', or it has ended: call create_sandbox",
                escaped(id).text);
}

void mcp_session_close(struct mcp_session *session)
{
    struct error unused;
    for (size_t i = 0; i < session->sandbox_count; i++)
        lasting_remove(session->places, NULL, MCP_ACTOR, session->sandboxes[i].text, -1, &unused);
    job_free(&session->defaults);
    policy_free(&session->policy);
}
