#include "mayfly/fronts/service/feed.h"

#include <string.h>

#include "mayfly/common/json.h"

static ssize_t read_feed(void *context, char *to, size_t capacity)
{
    struct feed *feed = context;
    struct bytes *ready = &feed->ready;
    if (feed->sent == ready->size) {
        bytes_free(ready); /* so that a stream which waits holds nothing */
        feed->sent = 0;
    }
    while (ready->size == 0 && !feed->has_ended) {
        int status = feed->fill(feed);
        TRY(status);
        feed->has_ended = status > 0;
    }
    size_t size = MIN(capacity, ready->size - feed->sent);
    if (size > 0)
        memcpy(to, ready->data + feed->sent, size);
    feed->sent += size;
    return (ssize_t)size;
}

static void release_feed(void *context)
{
    struct feed *feed = context;
    bytes_free(&feed->ready);
    feed->release(feed);
}

int reply_feed(struct request *request, const char *content_type, struct feed *feed, uint64_t size)
{
    TRY(reply_stream(request, content_type,
                     (struct reply_source){read_feed, release_feed, feed, size}));
    return reply_header(request, "X-Accel-Buffering", "no");
}

int feed_add_event(struct feed *feed, const char *name, json_t *data)
{
    json_auto_t *owned = data;
    if (!name)
        return bytes_append_text(&feed->ready, ": waiting\n\n");
    TRY(bytes_append_format(&feed->ready, "event: %s\ndata: ", name));
    TRY(json_append(&feed->ready, owned));
    return bytes_append_text(&feed->ready, "\n\n");
}

static void release_sandbox_feed(struct feed *feed)
{
    struct sandbox_feed *self = (struct sandbox_feed *)feed;
    if (self->free_state)
        self->free_state(self->state);
    process_follower_close(&self->follower);
    file_reader_close(&self->reader);
    visit_close(&self->watch);
    sandbox_call_end(&self->call);
    free(self);
}

int sandbox_feed_begin(struct sandbox_feed **feed, struct request *request,
                       int (*fill)(struct feed *feed))
{
    if (!(*feed = malloc(sizeof **feed)))
        return -ENOMEM;
    **feed = (struct sandbox_feed){
        .feed = {.fill = fill, .release = release_sandbox_feed},
        .call = sandbox_call_begin(request),
        .follower = PROCESS_FOLLOWER_NONE,
        .reader = FILE_READER_NONE,
        .watch = VISIT_NONE,
    };
    return sandbox_call_enter(&(*feed)->call);
}

void sandbox_feed_free(struct sandbox_feed **feed)
{
    if (*feed)
        release_feed(TAKE(*feed));
}

int sandbox_feed_reply(struct sandbox_feed **feed, const char *content_type, uint64_t size)
{
    struct sandbox_feed *self = TAKE(*feed);
    return reply_feed(self->call.request, content_type, &self->feed, size);
}

int sandbox_feed_add_error(struct sandbox_feed *feed, int status)
{
    sandbox_call_blame(&feed->call, status);
    return feed_add_event(&feed->feed, "error", problem_to_json(&feed->call.request->problem)) ?: 1;
}
