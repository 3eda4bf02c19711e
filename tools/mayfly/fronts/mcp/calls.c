#include "mayfly/fronts/mcp/calls.h"

#include <stdatomic.h>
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
};

static void *perform(void *context)
{
    struct mcp_call *call = context;
    call->result = mcp_tool_call(call->request.tool, call->calls->session, call->request.arguments,
                                 call->cancel_fd);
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
    close_fd(&call->cancel_fd);
    mcp_request_free(&call->request);
    return call->cancelled ? NULL : json_incref(reply);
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
