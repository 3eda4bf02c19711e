/* What `mayfly` and mayfly-proxy say to each other. They come from one build.
 *
 * A proxy serves one sandbox. Its stdin is a SOCK_SEQPACKET socket to its owner, and it ends when
 * that does. The owner sends PROXY_TAKE with a file that holds a `struct proxy_config`, again with
 * the socket for ports, and once the proxy is READY, with the stream to the agent. The proxy sends
 * events, and after each one waits for PROXY_GO_ON.
 *
 * Each message on the socket for ports is a `struct published_port` with a descriptor. That is a
 * listener on the host's port, or if the host's port is 0, one connection to join to the guest's.
 */
#pragma once

#include <limits.h>

#include "mayfly/job/secret.h"
#include "mayfly/job/traffic.h"
#include "mayfly/job/upstream_proxy.h"

#define PROXY_PROGRAM "mayfly-proxy"
#define PROXY_VERSION 2

#define PROXY_TAKE 't'
#define PROXY_GO_ON 'g'
#define PROXY_FINISH 'f' /* the job is over: pass on what it sent, and end */

struct proxy_secret {
    struct placeholder placeholder;
    char value[MAX_SECRET_BYTES + 1];
    size_t destination_count;
    struct destination destinations[MAX_SECRET_DESTINATIONS];
};

/* What a sandbox with secrets needs for TLS. A proxy that is given no certificate makes one and its
 * key, and writes them here before it is READY. */
struct authority {
    char certificate[2048]; /* in PEM, as the key is */
    char key[1024];
    char trust_file[PATH_MAX]; /* what real servers are verified with; empty for the host's store */
};

struct proxy_config {
    uint32_t version;
    struct network_caps caps;
    bool is_finishing;      /* the owner has sent FRAME_TUNNEL_FINISH itself */
    bool suggests_upstream; /* the host has proxy variables, and the user gave no upstream proxy */

    /* The proxy keeps these up to date. */
    struct traffic_counts counts;
    _Atomic int64_t port_used_ns; /* when a port last carried anything, on the monotonic clock */

    struct upstream_proxy upstream;
    struct public_only public_only;
    size_t allowed_count;
    size_t secret_count;
    struct destination allowed[MAX_DESTINATIONS];
    struct authority authority;
    struct proxy_secret secrets[MAX_SECRETS];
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
