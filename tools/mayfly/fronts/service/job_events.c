/* job_reply_events. A subscriber is a pair of offsets: into the worker's own output while
 * the job runs, and into the database's afterwards. So a slow one holds nothing up, and nothing
 * alive. */
#include <string.h>

#include "mayfly/common/text.h"
#include "mayfly/fronts/service/job_reply.h"
#include "mayfly/fronts/service/queue.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

/* Escapes can make it six times as long, and each subscriber holds one of each stream. */
#define EVENT_BYTES (4 << 10)

enum event_stage {
    STAGE_LIVE,
    STAGE_STORED,
    STAGE_RESULT,
};

struct subscriber {
    struct feed feed;
    const struct job_event_style *style;
    struct request *request;
    struct queue *queue;
    struct stored_job job;
    struct watcher watcher;
    enum event_stage stage;
    uint64_t offsets[3]; /* by enum job_part */
    struct blob ending;  /* if the style makes one */
};

static int add_sse_output(struct feed *feed, const struct process_output *output)
{
    if (!output)
        return feed_add_event(feed, NULL, NULL);
    return feed_add_event(feed, output->index ? "stderr" : "stdout",
                          process_output_to_json(output));
}

const struct job_event_style server_sent_events = {"text/event-stream", add_sse_output, NULL};

static int add_output(struct subscriber *subscriber, int index, const char *data, size_t size)
{
    if (size == 0)
        return 0;
    subscriber->offsets[index] += size;
    return subscriber->style->add_output(&subscriber->feed,
                                         &(struct process_output){index, data, size});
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
    if (subscriber->feed.ready.size > 0)
        return 0;
    int news = watcher_wait(&subscriber->watcher, request_cancel_fd(subscriber->request),
                            FEED_KEEP_ALIVE_NS / NS_PER_MS);
    return news ?: subscriber->style->add_output(&subscriber->feed, NULL);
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
    if (subscriber->feed.ready.size > 0)
        return 0;
    subscriber->stage = STAGE_RESULT;
    if (subscriber->style->make_ending)
        return subscriber->style->make_ending(subscriber->request, &subscriber->job,
                                              &subscriber->ending);
    return bytes_append_text(&subscriber->feed.ready, "event: result\ndata: ");
}

/* Returns 1 at the end. */
static int follow_result(struct subscriber *subscriber, char *piece)
{
    uint64_t *offset = &subscriber->offsets[JOB_PART_RESULT];
    bool is_own = subscriber->style->make_ending;
    ssize_t size = is_own ? blob_read(&subscriber->ending, *offset, piece, EVENT_BYTES)
                          : read_stored(subscriber, JOB_PART_RESULT, piece);
    TRY(size);
    *offset += (size_t)size;
    if (size > 0)
        return bytes_append(&subscriber->feed.ready, piece, (size_t)size);
    return bytes_append_text(&subscriber->feed.ready, is_own ? "" : "\n\n") ?: 1;
}

static int fill(struct feed *feed)
{
    struct subscriber *subscriber = (struct subscriber *)feed;
    char piece[EVENT_BYTES];
    if (subscriber->stage == STAGE_RESULT)
        return follow_result(subscriber, piece);
    int status = (subscriber->stage == STAGE_LIVE ? follow_live : follow_stored)(subscriber, piece);
    return MIN(status, 0);
}

static void release(struct feed *feed)
{
    struct subscriber *subscriber = (struct subscriber *)feed;
    if (subscriber->style->make_ending && subscriber->stage == STAGE_LIVE)
        queue_cancel(subscriber->queue, subscriber->job.id.text);
    watcher_stop(&subscriber->watcher);
    blob_free(&subscriber->ending);
    free(subscriber);
}

int job_reply_events(struct request *request, const char *id, const struct job_event_style *style)
{
    struct stored_job job;
    TRY(job_reply_find(request, id, &job, NULL));
    struct subscriber *subscriber = malloc(sizeof *subscriber);
    if (!subscriber)
        return -ENOMEM;
    *subscriber = (struct subscriber){.feed = {.fill = fill, .release = release},
                                      .style = style,
                                      .request = request,
                                      .queue = request->service->queue,
                                      .job = job,
                                      .watcher = WATCHER_NONE};
    subscriber->watcher.wants_output = true;
    TRY(reply_feed(request, style->content_type, &subscriber->feed, 0));
    if (watcher_start(&subscriber->watcher, subscriber->queue, id) < 0)
        return refuse(request, PROBLEM_UNAVAILABLE, "the service has no descriptor to spare");
    return 0;
}
