/* What `mayfly` and mayfly-proxy say to each other. They come from one build.
 *
 * A proxy serves one sandbox. Its stdin is a SOCK_SEQPACKET socket to its owner, and it ends when
 * that does. The owner first sends a file that holds a `struct proxy_config`, then the listener of
 * each published port, and last the stream to the agent: one descriptor with each PROXY_TAKE. The
 * proxy sends events, and after each one waits for PROXY_GO_ON. */
#pragma once

#include "mayfly/job/destination.h"
#include "mayfly/job/traffic.h"

#define PROXY_PROGRAM "mayfly-proxy"
#define PROXY_VERSION 1

#define PROXY_TAKE 't'
#define PROXY_GO_ON 'g'
#define PROXY_FINISH 'f' /* the job is over: pass on what it sent, and end */

struct proxy_config {
    uint32_t version;
    struct network_caps caps;
    struct published_ports published;
    struct traffic_counts counts; /* the proxy keeps these up to date */
    size_t allowed_count;
    struct destination allowed[MAX_DESTINATIONS];
};

enum proxy_event_kind {
    EVENT_READY,     /* it is confined */
    EVENT_FAILED,    /* it ends, by its own or the host's fault */
    EVENT_VIOLATION, /* it ends, since the guest broke the protocol */
    EVENT_LIMIT,     /* a cap is reached; `destination` is its name */
    EVENT_ALLOWED,   /* it is about to connect to `address` */
    EVENT_REFUSED,
    EVENT_UNREACHABLE,
    EVENT_INCOMING, /* at a published port, from `address` */
    EVENT_KIND_COUNT,
};

/* Its texts may be the guest's, and are not yet escaped. */
struct proxy_event {
    uint32_t kind;
    char destination[TUNNEL_MAX_DESTINATION];
    char address[64];
    char reason[TUNNEL_MAX_REASON];
};
