#include "mayfly/fronts/mcp/calls.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>

#include "mayfly/fronts/mcp/tools.h"
#include "vmm/base/cleanup.h"

struct mcp_call {
    const struct mcp_calls *calls;
    struct mcp_request request;
    int cancel_fd;
    bool cancelled;
    bool started;
    pthread_t thread;
    json_t *result; /* the thread's, until `ended` */
    atomic_bool ended;
    unsigned reports;
    char held_id[sizeof((struct result *)0)->job_id];
    struct error hold; /* why. These two are the thread's until `was_held` */
    atomic_bool was_held;
};

/* A front's hook for a hold has no context. */
static _Thread_local struct mcp_call *own_call;

static void note_held(const char *id, const char *why)
{
    if (own_call->was_held)
        return;
    snprintf(own_call->held_id, sizeof own_call->held_id, "%s", id);
    fail(&own_call->hold, EAGAIN, "waiting for approval of %s: %s", id, why);
    own_call->was_held = true;
}

static void *perform(void *context)
{
    struct mcp_call *call = own_call = context;
    const struct mcp_request *request = &call->request;
    call->result =
        mcp_tool_call(request->tool, call->calls->session, request->arguments,
                      mcp_has_structured_content(request->revision),
                      (struct job_front){.cancel_fd = call->cancel_fd, .on_held = note_held});
    call->ended = true;
    eventfd_write(call->calls->ended_fd, 1);
    return NULL;
}

int mcp_calls_add(struct mcp_calls *calls, struct mcp_request *request)
{
    if (calls->count == MCP_MAX_CALLS)
        return -EBUSY;
    struct mcp_call *call = malloc(sizeof *call);
    if (!call)
        return -ENOMEM;
    *call = (struct mcp_call){.calls = calls, .request = *request, .cancel_fd = -1};
    *request = (struct mcp_request){0};
    calls->items[calls->count++] = call;
    return 0;
}

void mcp_calls_cancel(struct mcp_calls *calls, const json_t *id)
{
    for (size_t i = 0; i < calls->count; i++) {
        struct mcp_call *call = calls->items[i];
        if (id && !json_equal(id, call->request.id))
            continue;
        call->cancelled = true;
        if (call->started)
            eventfd_write(call->cancel_fd, 1);
    }
}

json_t *mcp_calls_gather(const struct mcp_calls *calls, json_t *batch, json_t *reply)
{
    if (!batch)
        return reply;
    json_array_append_new(batch, reply);
    for (size_t i = 0; i < calls->count; i++)
        if (calls->items[i]->request.batch == batch)
            return NULL;
    return json_array_size(batch) ? json_incref(batch) : NULL;
}

static bool is_held(const struct mcp_call *call)
{
    return call->was_held &&
           approval_poll(call->calls->session->places, call->held_id) == APPROVAL_PENDING;
}

int mcp_calls_report(struct mcp_calls *calls, json_t *notifications)
{
    for (size_t i = 0; i < calls->count; i++) {
        struct mcp_call *call = calls->items[i];
        if (!call->request.progress_token || call->cancelled)
            continue;
        const char *words = !call->started  ? "waiting for other calls to end"
                            : is_held(call) ? call->hold.text
                                            : "running";
        if (json_array_append_new(notifications,
                                  mcp_progress(&call->request, ++call->reports, words)) < 0)
            return -ENOMEM;
    }
    return 0;
}

static bool start(struct mcp_call *call)
{
    call->cancel_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    call->started = call->cancel_fd >= 0 && pthread_create(&call->thread, NULL, perform, call) == 0;
    return call->started;
}

static json_t *finish(struct mcp_calls *calls, size_t index)
{
    AUTO_FREE struct mcp_call *call = calls->items[index];
    calls->count--;
    for (size_t i = index; i < calls->count; i++)
        calls->items[i] = calls->items[i + 1];
    if (call->started)
        pthread_join(call->thread, NULL);
    json_auto_t *reply = mcp_reply(&call->request, call->result);
    json_t *message =
        mcp_calls_gather(calls, call->request.batch, call->cancelled ? NULL : json_incref(reply));
    close_fd(&call->cancel_fd);
    mcp_request_free(&call->request);
    return message;
}

json_t *mcp_calls_collect(struct mcp_calls *calls)
{
    /* Calls start in order, so all that run come before any that waits. */
    for (size_t i = 0; i < calls->count;) {
        struct mcp_call *call = calls->items[i];
        bool is_over = call->started
                           ? call->ended
                           : call->cancelled || (i < calls->session->slots && !start(call));
        json_t *reply = is_over ? finish(calls, i) : NULL;
        if (reply)
            return reply;
        i += !is_over;
    }
    return NULL;
}
