/* The caller's side of a job's stdin, stdout and stderr. Nothing here blocks while the job runs, so
 * a caller that does not read cannot hold up the deadline. */
#pragma once

#include <poll.h>

#include "mayfly/agent/replay.h"
#include "mayfly/common/nonblocking.h"
#include "mayfly/common/terminal.h"
#include "mayfly/job/result.h"

/* Where the streams come from and go to. Descriptors are borrowed, and their flags left alone. */
struct stream_ends {
    int input_fd;              /* or -1 for `input` */
    const struct bytes *input; /* or NULL for none */
    int output_fds[2];         /* for stdout and stderr; -1 captures the stream in the result */
    bool drops_unread; /* a reader that goes away is no failure, and the job never learns of it */
    const struct blob_room *room; /* for all that is captured, or NULL to keep it in memory */

    /* May be NULL. Sees captured output as it grows, and must not block. What it is shown is always
     * the start of what the result gets, and may fall short of it. */
    void (*on_output)(void *context, int index, const struct blob *so_far);
    void *context;
};

struct stream_output {
    struct nonblocking_writer writer;
    struct blob captured;
    struct bytes held; /* not yet taken by the caller */
    size_t written;    /* of `held` */
    uint64_t total;
    int failure; /* the errno that broke it */
    bool past_limit;
    bool drops_unread, is_abandoned;
};

struct streams {
    int input_fd;
    const struct bytes *input;
    size_t input_taken;
    bool input_ended;
    struct stream_output outputs[2];
    uint64_t limit;
    const struct blob_room *room;
    void (*on_output)(void *context, int index, const struct blob *so_far);
    void *context;
    struct terminal terminal; /* open if the job is to have one; closed with the streams */
    struct replay replay;
    int replay_failure; /* the errno with which reading it back failed */
};

enum streams_state {
    STREAMS_FLOWING,
    STREAMS_PAST_LIMIT,
    STREAMS_BROKEN,
};

void streams_open(struct streams *streams, const struct stream_ends *ends, uint64_t limit);

/* For an attempt that may not be the last: until streams_rewind or streams_close, the caller is
 * shown no output, and input is recorded. */
void streams_hold(struct streams *streams, const struct places *places);

/* Drops the output so far, and starts the input again. If it fails, nothing has been dropped. */
int streams_rewind(struct streams *streams, struct error *error);

/* Whether input can be taken with no wait for `input_fd`. */
bool streams_input_at_hand(const struct streams *streams);

/* For when input is at hand, or `input_fd` is readable. May set `input_ended`. */
size_t streams_take_input(struct streams *streams, void *to, size_t capacity);

/* `index` is 0 for stdout, and 1 for stderr. What is past the limit is dropped. */
enum streams_state streams_put(struct streams *streams, int index, const void *data, size_t size);

/* If its reader has gone, drops that output from now on, as no failure, and returns true. */
bool streams_abandon(struct streams *streams, int index);

/* How much output is waiting for the caller to take it. */
size_t streams_held(const struct streams *streams);

/* Fills in two slots for poll, and acts on what poll found in them. */
void streams_watch_output(const struct streams *streams, struct pollfd fds[2]);
enum streams_state streams_move_output(struct streams *streams, const struct pollfd fds[2]);

/* Gives the verdict for a stream that is past its limit or broken. */
void streams_judge(const struct streams *streams, struct result *result);

/* Waits until the caller has taken what is held, or has cancelled. Moves captured output to the
 * result, and releases all else. A job whose output was not delivered does not stay `ok`. */
void streams_close(struct streams *streams, int cancel_fd, struct result *result);
