/* What the parts of a session share. Nothing else includes this. */
#pragma once

#include "guest/init/job.h"
#include "guest/init/runner.h"
#include "guest/init/session.h"

#define SHARE_TAG "mayfly" /* FILE_QUEUE_TAG, of the monitor's */

struct session {
    const struct dispatcher *dispatcher;
    struct channel channel;
    bool greeted;
    uint32_t host_version;
    bool has_time; /* for the next entry */
    struct frame_time time;
    bool user_named; /* on this stream */
    bool has_input;  /* for the next job */
    int input_fd;
    bool folders_claimed;
    bool has_own_network; /* for a container */
    struct user user;
    struct job_command command;
    struct process process; /* open between requests only if PREPARE made it ready */
    struct runner runner;
    struct kept *kept;         /* set once this process is the holder: START is then a call to it */
    int64_t detached_until_ns; /* or 0 */
    enum failure_fault fault;  /* whose it would be, if the present step failed */
    struct error error;
};

/* The machine's HOSTED flags, or 0 in a VM. */
unsigned session_hosted(const struct session *session);

/* Marks a failure as the fault of what the host asked for, and returns `status`. */
int session_blame_request(struct session *session, int status);

int session_refuse_frame(struct session *session, const struct frame *frame);
int session_set_user(struct session *session, const char *spec);

/* Each fills in what the host has left unsaid, and includes the one before it. */
int session_settle_user(struct session *session);
int session_settle_folders(struct session *session);
int session_settle_command(struct session *session);

/* Ends a request, and forgets its command. */
int session_reply_done(struct session *session);
int session_reply_with(struct session *session, const void *payload, size_t size);

void session_discard_process(struct session *session);
void session_remove_temporary_files(struct session *session);

/* These answer FRAME_START and FRAME_PREPARE. */
int session_start(struct session *session, const struct frame *frame);
int session_prepare(struct session *session, const struct frame *frame);

/* These answer the frames of guest/protocol/lasting.h, and FRAME_KEEP. */
int session_list_processes(struct session *session);
int session_follow(struct session *session, const struct frame *frame);
int session_control(struct session *session, const struct frame *frame);
int session_file(struct session *session, const struct frame *frame);
int session_contexts(struct session *session, const struct frame *frame);
int session_keep(struct session *session, const struct frame *frame);

/* For a holder between calls: returns the next stream, or fails once its context is removed. */
int session_await_turn(struct kept *kept, uint32_t *host_version);

int session_mount(struct session *session, const struct frame *frame);

/* These answer the frames of guest/protocol/container.h, and the START that follows them. */
int session_take_spec(struct session *session, const struct frame *frame);
int session_take_card(struct session *session, const struct frame *frame);
int session_container(struct session *session, const struct frame *frame);
int session_start_container(struct session *session, const struct frame *frame);
