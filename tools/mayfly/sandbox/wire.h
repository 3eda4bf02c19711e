/* What is said to a keeper, over SOCK_SEQPACKET: one request a connection, and its answer. The
 * sandbox is not idle while a connection is open. When it ends, each gets a last message with the
 * reason. A keeper can outlive an upgrade, so numbers never change their meaning. */
#pragma once

#include "mayfly/isolation/frozen.h"
#include "mayfly/job/result.h"
#include "mayfly/sandbox/record.h"

#define WIRE_VERSION 1
#define KEEPER_PROGRAM "mayfly-keeper"

enum wire_type {
    /* On a new keeper's stdin. LAUNCH has a file of JSON, and is followed by ORIGIN, which has the
     * files to go on from or none. The answer has the id as its text. To resume a sandbox, the
     * JSON has only that id and what may have changed since. */
    WIRE_LAUNCH = 1,
    WIRE_ORIGIN = 2,

    /* Answered with a stream to the agent. Its text, if it has any, is the tenant's max_cpu_time
     * from now on, in nanoseconds, or 0 for none. A keeper of 0.1.0 ignores that. */
    WIRE_CONNECT = 3,

    WIRE_FREEZE = 4,  /* has an empty file, and is answered with a `struct frozen` */
    WIRE_REMOVE = 5,  /* answered once the sandbox is gone */
    WIRE_CONDEMN = 6, /* may follow CONNECT: the guest has not shown that a job has ended */
    WIRE_TRAFFIC = 7, /* answered with a file that holds a `struct traffic` */

    WIRE_CREDENTIALS = 8, /* answered with a file of JSON, as credentials.h writes it */
    WIRE_PORT = 9,        /* has a port_request's five numbers; answered with the host's port */
    WIRE_DIAL = 10,       /* has a private port; answered with a stream that leads there */

    WIRE_FOLLOW = 11, /* as CONNECT, for a stream that only waits. Some are kept for the others */
    WIRE_LEASE = 12,  /* answered at once. It only keeps the sandbox from being idle */
    WIRE_PAUSE = 13,  /* answered once the sandbox is paused, and its keeper has let go of it */
    WIRE_EXTEND = 14, /* has the nanoseconds that it is to live from now on */
    WIRE_ANSWER = 16,
    WIRE_FAILURE = 17,
};

/* The code of the last message from a keeper that has paused its sandbox. */
#define WIRE_WAS_PAUSED (-EHOSTDOWN)

#define WIRE_IS_FULL (-EUSERS) /* the failure of a request for one stream too many */
#define WIRE_DETACHES "d"      /* after the ceiling of a WIRE_CONNECT, for a detached job */

struct wire_message {
    uint32_t version;
    uint32_t type;
    uint32_t verdict; /* of a failure, with its errno in `code` and its cause in `text` */
    uint32_t code;
    uint64_t machine_bytes;
    char text[1024];
};

int wire_send(int socket, enum wire_type type, const char *text, int fd);
int wire_send_frozen(int socket, enum wire_type type, const struct frozen *frozen);
int wire_send_failure(int socket, int status, const struct result *result);

/* `files` gets whatever descriptors came, in order. -EPIPE at the end of the connection. */
int wire_receive(int socket, struct wire_message *message, struct frozen *files);

/* Returns a connection to a sandbox's keeper, on which the request has been sent. */
int wire_ask(const struct places *places, const struct sandbox_id *id, enum wire_type type,
             const char *text, int fd, struct result *result);

/* Waits for an answer, and fails with any other outcome. */
int wire_await(int socket, int cancel_fd, struct wire_message *answer, struct frozen *files,
               struct result *result);

/* Both, for a request with no descriptor either way. Returns the connection. */
int wire_call(const struct places *places, const struct sandbox_id *id, enum wire_type type,
              const char *text, int cancel_fd, struct result *result);
