/* The messages between a monitor and its owner, on the SOCK_SEQPACKET pair given as --control.
 *
 * Requests may be sent as soon as the process exists, and are served in order once the machine is
 * set up. When the owner's end closes, the monitor exits at once. A request of the wrong size,
 * version or type, or without its descriptor, ends the machine with MONITOR_HOST_FAILURE.
 * Integers are in the host's byte order. */
#pragma once

#include <stdint.h>

#define CONTROL_VERSION 1
#define CONTROL_TEXT_SIZE 504
#define CONTROL_PAGE_LIST_SIZE 16384 /* at most */

enum control_type {
    /* Request, with one end of a Unix stream socket: join it to the guest's vsock `port`. There is
     * no reply: a refusal shows as the end of that stream. */
    CONTROL_CONNECT = 1,
    /* Request, with an empty regular file open for writing: write a snapshot to it. */
    CONTROL_SNAPSHOT = 2,
    /* The reply to a request to write a file. `code` is 0, or a positive errno explained by `text`.
     */
    CONTROL_WRITTEN = 3,
    /* The monitor's last message, also when it fails to set up. It can come in place of a reply.
     * `code` is an enum monitor_end, and `text` the cause. */
    CONTROL_ENDED = 4,
    /* Request, with an empty regular file open for writing: list in it the pages that the guest has
     * touched. Needs --watch-pages. */
    CONTROL_LIST_PAGES = 5,
    /* As CONTROL_SNAPSHOT. If that works, the guest runs no further until the next request. */
    CONTROL_SNAPSHOT_AND_STOP = 6,
};

/* From the owner. Each carries exactly one descriptor, as SCM_RIGHTS. */
struct control_request {
    uint16_t version;
    uint16_t type;
    uint32_t port;
};

/* From the monitor. `text` is one line, padded with NUL, which the owner must not rely on. */
struct control_report {
    uint16_t version;
    uint16_t type;
    uint32_t code;
    char text[CONTROL_TEXT_SIZE];
};

_Static_assert(sizeof(struct control_request) == 8, "the size is part of the protocol");
_Static_assert(sizeof(struct control_report) == 512, "the size is part of the protocol");
