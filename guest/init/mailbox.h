/* How the agent's processes ask things of each other: over packet sockets that they inherit or are
 * handed, so that no job can reach one. */
#pragma once

#include <stdbool.h>

#include "guest/protocol/lasting.h"

#define LETTER_FDS 2

/* A request, or its answer. Starts as `LETTER(...)`, with any fields. */
struct letter {
    int type;  /* its meaning is the receiver's */
    int value; /* in an answer, the status */
    char name[CONTEXT_MAX_NAME + 1];
    union {
        struct frame_follow follow;
        struct frame_control control;
        uint64_t serial;
    };
    int fds[LETTER_FDS]; /* the sender's stay open. The first that is -1 ends them */
    int reply_fd;
};

#define LETTER(...) ((struct letter){.fds = {-1, -1}, .reply_fd = -1, __VA_ARGS__})

/* The receiver reads `ends[0]`. Once it has closed that, sending to `ends[1]` gives -EPIPE. */
int mailbox_open(int ends[2]);

/* For the receiving end. Whoever has sent a letter that is still unread gets -EPIPE. */
void mailbox_close(int *mailbox);
bool mailbox_is_closed(int sending_end);

/* Sends a letter that needs no answer. */
int mailbox_post(int mailbox, const struct letter *letter);

/* Waits for the answer, and returns its value. `answer` may be NULL. */
int mailbox_ask(int mailbox, const struct letter *request, struct letter *answer);

int mailbox_receive(int mailbox, struct letter *letter);
void mailbox_answer(const struct letter *request, const struct letter *answer);

/* Closes the descriptors that a letter came with. */
void letter_close(struct letter *letter);
