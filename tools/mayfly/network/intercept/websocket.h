/* Follows the frames that a WebSocket server sends. A frame's length comes before it, so a secret's
 * value in a message cannot be replaced, and ends the connection instead. */
#pragma once

#include <stdint.h>

#include "mayfly/network/intercept/redactor.h"

/* Starts as all zeros. */
struct websocket_scan {
    uint64_t payload_left; /* of a frame of a message */
    bool ends_message;
    struct bytes waiting; /* frames as they came, while they may hold the start of a text */
};

/* Moves what can be let go from `input` to `out`. -EPERM if a message holds one of the redactor's
 * texts, and -EPROTO if it cannot be checked. */
int websocket_scan(struct websocket_scan *scan, struct redactor *redactor, struct bytes *input,
                   struct bytes *out);
