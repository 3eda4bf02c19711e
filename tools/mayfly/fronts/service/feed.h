/* A reply that is made bit by bit, as its news comes. */
#pragma once

#include "mayfly/fronts/service/sandbox_call.h"
#include "mayfly/run/file_reader.h"
#include "mayfly/run/processes.h"

#define FEED_KEEP_ALIVE_NS (15 * NS_PER_SECOND)

/* The first member of a struct that has been allocated. */
struct feed {
    /* May block. Appends to `ready`, and returns 1 if that is the end. */
    int (*fill)(struct feed *feed);
    void (*release)(struct feed *feed); /* frees all but `ready` */
    struct bytes ready;
    size_t sent; /* of `ready` */
    bool has_ended;
};

/* Takes `feed` over, even if it fails. `size` is as in struct reply_source. */
int reply_feed(struct request *request, const char *content_type, struct feed *feed, uint64_t size);

/* Appends a server-sent event, and releases `data`. With no `name`, it only keeps the stream alive.
 */
int feed_add_event(struct feed *feed, const char *name, json_t *data);

/* A feed from a sandbox. It uses one of the three sources. */
struct sandbox_feed {
    struct feed feed;
    struct sandbox_call call;
    struct process_follower follower;
    struct file_reader reader;
    struct visit watch;

    /* Its maker's. */
    int64_t keep_alive_ns, checked_ns;
    void *state;
    void (*free_state)(void *state);
};

/* Makes one, and enters its call. */
int sandbox_feed_begin(struct sandbox_feed **feed, struct request *request,
                       int (*fill)(struct feed *feed));
void sandbox_feed_free(struct sandbox_feed **feed);

#define AUTO_SANDBOX_FEED(name) CLEANUP(sandbox_feed_free) struct sandbox_feed *(name) = NULL

/* As reply_feed. `*feed` becomes NULL. */
int sandbox_feed_reply(struct sandbox_feed **feed, const char *content_type, uint64_t size);

/* Ends a stream of server-sent events with the failure `status` of its call. */
int sandbox_feed_add_error(struct sandbox_feed *feed, int status);
