/* Follows the frames that a WebSocket server sends. A frame's length comes before it, so a secret's
 * value in one cannot be replaced, and ends the connection instead. */
#pragma once

#include <stdint.h>

#include "mayfly/network/intercept/redactor.h"

/* Starts as all zeros. */
struct websocket_scan {
    uint64_t payload_left;
};

/* Moves what can be let go from `input` to `out`. -EPERM if a frame holds one of the redactor's
 * texts, and -EPROTO if one is masked or compressed. */
int websocket_scan(struct websocket_scan *scan, struct redactor *redactor, struct bytes *input,
                   struct bytes *out);
