/* job_reply_events. A subscriber is a pair of offsets: into the worker's own output while
 * the job runs, and into the database's afterwards. So a slow one holds nothing up, and nothing
 * alive. */
#include <string.h>

#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "mayfly/fronts/service/job_reply.h"
#include "mayfly/fronts/service/queue.h"
#include "vmm/base/cleanup.h"

/* Escapes can make it six times as long, and each subscriber holds one of each stream. */
#define EVENT_BYTES (4 << 10)
#define KEEP_ALIVE_MS 15000

enum event_stage {
    STAGE_LIVE,
    STAGE_STORED,
    STAGE_RESULT,
    STAGE_ENDED,
};

struct subscriber {
    struct request *request;
    struct stored_job job;
    struct watcher watcher;
    enum event_stage stage;
    uint64_t offsets[3]; /* by enum job_part */
    struct bytes ready;
    size_t sent; /* of `ready` */
};

static const char *const stream_names[] = {"stdout", "stderr"};

static int add_event(struct subscriber *subscriber, const char *name, json_t *data)
{
    json_auto_t *owned = data;
    char head[32];
    snprintf(head, sizeof head, "event: %s\ndata: ", name);
    TRY(bytes_append_text(&subscriber->ready, head));
    TRY(json_append(&subscriber->ready, owned));
    return bytes_append_text(&subscriber->ready, "\n\n");
}

static int add_output(struct subscriber *subscriber, int index, const char *data, size_t size)
{
    if (size == 0)
        return 0;
    subscriber->offsets[index] += size;
    return add_event(subscriber, stream_names[index],
                     json_pack("{so so*}", "text", json_text(data, size), "base64",
                               text_is_utf8(data, size) ? NULL : json_base64(data, size)));
}

static int end_live(struct subscriber *subscriber)
{
    subscriber->stage = STAGE_STORED;
    TRY(job_reply_find(subscriber->request, subscriber->job.id.text, &subscriber->job, NULL));
    return subscriber->job.state == JOB_DONE ? 0 : -ECANCELED;
}

static int follow_live(struct subscriber *subscriber, char *piece)
{
    for (int i = 0; i < 2; i++) {
        ssize_t size =
            watcher_read(&subscriber->watcher, i, subscriber->offsets[i], piece, EVENT_BYTES);
        if (size < 0)
            return end_live(subscriber);
        TRY(add_output(subscriber, i, piece, text_whole_length(piece, (size_t)size)));
    }
    if (subscriber->ready.size > 0)
        return 0;
    int news =
        watcher_wait(&subscriber->watcher, request_cancel_fd(subscriber->request), KEEP_ALIVE_MS);
    return news ?: bytes_append_text(&subscriber->ready, ": waiting\n\n");
}

/* Short only at the end of the part. */
static ssize_t read_stored(struct subscriber *subscriber, enum job_part part, char *piece)
{
    struct request *request = subscriber->request;
    size_t filled = 0;
    for (ssize_t size = 1; size > 0 && filled < EVENT_BYTES; filled += (size_t)size)
        TRY(size = job_store_read(request->service->store, subscriber->job.number, part,
                                  subscriber->offsets[part] + filled, piece + filled,
                                  EVENT_BYTES - filled, &request->problem.words));
    return (ssize_t)filled;
}

static int follow_stored(struct subscriber *subscriber, char *piece)
{
    for (int i = 0; i < 2; i++) {
        ssize_t size = read_stored(subscriber, i, piece);
        TRY(size);
        TRY(add_output(subscriber, i, piece,
                       size < EVENT_BYTES ? (size_t)size : text_whole_length(piece, EVENT_BYTES)));
    }
    if (subscriber->ready.size > 0)
        return 0;
    subscriber->stage = STAGE_RESULT;
    return bytes_append_text(&subscriber->ready, "event: result\ndata: ");
}

static int follow_result(struct subscriber *subscriber, char *piece)
{
    ssize_t size = read_stored(subscriber, JOB_PART_RESULT, piece);
    TRY(size);
    subscriber->offsets[JOB_PART_RESULT] += (size_t)size;
    if (size > 0)
        return bytes_append(&subscriber->ready, piece, (size_t)size);
    subscriber->stage = STAGE_ENDED;
    return bytes_append_text(&subscriber->ready, "\n\n");
}

static ssize_t read_events(void *context, char *to, size_t capacity)
{
    static int (*const follow[])(struct subscriber *, char *) = {follow_live, follow_stored,
                                                                 follow_result};
    struct subscriber *subscriber = context;
    struct bytes *ready = &subscriber->ready;
    char piece[EVENT_BYTES];
    if (subscriber->sent == ready->size)
        subscriber->sent = ready->size = 0;
    while (ready->size == 0 && subscriber->stage != STAGE_ENDED)
        TRY(follow[subscriber->stage](subscriber, piece));
    size_t size = MIN(capacity, ready->size - subscriber->sent);
    memcpy(to, ready->data + subscriber->sent, size);
    subscriber->sent += size;
    return (ssize_t)size;
}

static void release(void *context)
{
    struct subscriber *subscriber = context;
    watcher_stop(&subscriber->watcher);
    bytes_free(&subscriber->ready);
    free(subscriber);
}

int job_reply_events(struct request *request, const char *id)
{
    struct stored_job job;
    TRY(job_reply_find(request, id, &job, NULL));
    struct subscriber *subscriber = malloc(sizeof *subscriber);
    if (!subscriber)
        return -ENOMEM;
    *subscriber = (struct subscriber){.request = request, .job = job, .watcher = WATCHER_NONE};
    subscriber->watcher.wants_output = true;
    TRY(reply_stream(request, "text/event-stream",
                     (struct reply_source){read_events, release, subscriber, 0}));
    if (watcher_start(&subscriber->watcher, request->service->queue, id) < 0)
        return refuse(request, PROBLEM_UNAVAILABLE, "the service has no descriptor to spare");
    return reply_header(request, "X-Accel-Buffering", "no");
}
