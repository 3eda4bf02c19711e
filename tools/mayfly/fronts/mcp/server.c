/* This thread never blocks but in poll, so pings, cancellations and signals are always served. */
#include "mayfly/fronts/mcp/server.h"

#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>

#include "mayfly/common/json.h"
#include "mayfly/fronts/mcp/calls.h"
#include "mayfly/job/job_json.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define MAX_UNSENT (16 * MIB) /* past this, requests wait until the client reads */
#define PROGRESS_NS (2 * NS_PER_SECOND)

struct server {
    const char *revision;
    int64_t progress_ns; /* when calls are next reported on */
    struct mcp_calls calls;
    struct bytes line;
    bool skipping; /* the rest of a line that is too long */
    bool input_ended;
    struct nonblocking_writer writer;
    struct bytes output;
    size_t sent;
};

/* Takes `message`, which may be NULL. */
static int queue(struct server *server, json_t *message)
{
    json_auto_t *owned = message;
    return owned ? json_append(&server->output, owned) ?: bytes_append_text(&server->output, "\n")
                 : 0;
}

/* Returns the reply that is due at once, or NULL. */
static json_t *take_message(struct server *server, const json_t *message, json_t *batch)
{
    CLEANUP(mcp_request_free) struct mcp_request request = {.batch = json_incref(batch)};
    mcp_request_read(&request, server->calls.session, &server->revision, message);
    if (request.cancelled_id)
        mcp_calls_cancel(&server->calls, request.cancelled_id);
    if (server->calls.count == 0)
        server->progress_ns = monotonic_ns() + PROGRESS_NS;
    if (request.tool && mcp_calls_add(&server->calls, &request) < 0)
        return mcp_error(request.id, RPC_INTERNAL_ERROR,
                         "too many calls are waiting: send this when one has ended");
    return TAKE(request.reply);
}

static json_t *take_batch(struct server *server, const json_t *messages)
{
    size_t count = json_array_size(messages);
    if (!mcp_has_batches(server->revision))
        return mcp_error(NULL, RPC_INVALID_REQUEST,
                         "revision %s has no batches: send one message on each line",
                         server->revision);
    if (count == 0 || count > MCP_MAX_CALLS)
        return mcp_error(NULL, RPC_INVALID_REQUEST, "a batch has from 1 to %d messages",
                         MCP_MAX_CALLS);
    json_auto_t *batch = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(batch, take_message(server, json_array_get(messages, i), batch));
    return mcp_calls_gather(&server->calls, batch, NULL);
}

static int take_line(struct server *server)
{
    CLEANUP(bytes_free) struct bytes line = server->line;
    server->line = (struct bytes){0};
    if (server->skipping) {
        server->skipping = false;
        return queue(server, mcp_error(NULL, RPC_INVALID_REQUEST, "a message is larger than %s",
                                       format_size(MAX_JOB_JSON_BYTES).text));
    }
    if (line.size == 0 || strspn(line.data, " \t\r") == line.size)
        return 0;
    json_error_t mistake;
    json_auto_t *message =
        json_loadb(line.data, line.size, JSON_ALLOW_NUL | JSON_DECODE_ANY, &mistake);
    return queue(server, !message ? mcp_error(NULL, RPC_PARSE_ERROR, "not JSON: %s", mistake.text)
                         : json_is_array(message) ? take_batch(server, message)
                                                  : take_message(server, message, NULL));
}

/* A client may give up on a call that it hears nothing of. */
static int report_progress(struct server *server)
{
    if (monotonic_ns() < server->progress_ns)
        return 0;
    server->progress_ns = monotonic_ns() + PROGRESS_NS;
    json_auto_t *notifications = json_array();
    if (server->output.size == 0)
        TRY(mcp_calls_report(&server->calls, notifications));
    for (size_t i = 0; i < json_array_size(notifications); i++)
        TRY(queue(server, json_incref(json_array_get(notifications, i))));
    return 0;
}

static int read_input(struct server *server)
{
    char chunk[64 * KIB];
    ssize_t size = read(STDIN_FILENO, chunk, sizeof chunk);
    if (size < 0 && (errno == EINTR || errno == EAGAIN))
        return 0;
    if (size <= 0) {
        server->input_ended = true;
        return take_line(server);
    }
    for (const char *at = chunk, *end = chunk + size; at < end;) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        size_t length = (size_t)((newline ?: end) - at);
        server->skipping |= server->line.size + length > MAX_JOB_JSON_BYTES;
        if (!server->skipping)
            TRY(bytes_append(&server->line, at, length));
        if (newline)
            TRY(take_line(server));
        at += length + (newline != NULL);
    }
    return 0;
}

static int write_output(struct server *server)
{
    struct bytes *output = &server->output;
    ssize_t taken = nonblocking_write(&server->writer, output->data + server->sent,
                                      output->size - server->sent);
    TRY(taken);
    server->sent += (size_t)taken;
    if (server->sent == output->size) {
        bytes_free(output);
        server->sent = 0;
    }
    return 0;
}

/* Returns 1 when it is time to stop. */
static int turn(struct server *server, int stop_fd)
{
    for (json_t *reply; (reply = mcp_calls_collect(&server->calls));)
        TRY(queue(server, reply));
    TRY(report_progress(server));
    if (server->input_ended && server->calls.count == 0 && server->output.size == 0)
        return 1;
    bool listening = !server->input_ended && server->output.size < MAX_UNSENT;
    enum {
        STOP,
        ENDED,
        INPUT,
        OUTPUT
    };
    struct pollfd watched[] = {
        [STOP] = {.fd = stop_fd, .events = POLLIN},
        [ENDED] = {.fd = server->calls.ended_fd, .events = POLLIN},
        [INPUT] = {.fd = listening ? STDIN_FILENO : -1, .events = POLLIN},
        [OUTPUT] = {.fd = STDOUT_FILENO, .events = server->output.size ? POLLOUT : 0},
    };
    int64_t wait_ms = MAX(server->progress_ns - monotonic_ns(), 0) / (int64_t)NS_PER_MS + 1;
    if (poll(watched, ARRAY_LENGTH(watched), server->calls.count ? (int)wait_ms : -1) < 0)
        return errno == EINTR ? 0 : -errno;
    if (watched[STOP].revents || (watched[OUTPUT].revents & ~POLLOUT))
        return 1;
    if (watched[ENDED].revents)
        eventfd_read(watched[ENDED].fd, &(eventfd_t){0});
    if (watched[OUTPUT].revents)
        TRY(write_output(server));
    return watched[INPUT].revents ? read_input(server) : 0;
}

static void abandon_calls(struct mcp_calls *calls)
{
    mcp_calls_cancel(calls, NULL);
    while (calls->count > 0) {
        json_auto_t *unsent = mcp_calls_collect(calls);
        if (!unsent && calls->count > 0)
            eventfd_read(calls->ended_fd, &(eventfd_t){0});
    }
}

int mcp_serve(struct mcp_session *session, int stop_fd, struct error *error)
{
    AUTO_CLOSE int ended_fd = eventfd(0, EFD_CLOEXEC);
    if (ended_fd < 0)
        return fail_errno(error, "cannot serve");
    struct server server = {.revision = mcp_usual_revision,
                            .calls = {.session = session, .ended_fd = ended_fd},
                            .writer.fd = STDOUT_FILENO};
    int status;
    while ((status = turn(&server, stop_fd)) == 0)
        continue;
    abandon_calls(&server.calls);
    nonblocking_close(&server.writer);
    bytes_free(&server.line);
    bytes_free(&server.output);
    if (status < 0 && status != -EPIPE)
        return fail(error, -status, "cannot answer the client: %s", strerror(-status));
    return 0;
}
