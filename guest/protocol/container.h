/* The requests that run an OCI container in a VM of its own. The rules of frames.h hold.
 *
 * The host sends SPEC frames, perhaps CARD, and then CONTAINER, to which the reply is DONE. The
 * stream's next START is for that process, and of its fields only `window` and `cpu_time_ns` count.
 * While the process runs, the host may also send SIGNAL and HANG_UP.
 *
 * RESOLVER is for another stream. After its DONE, each DATA from the agent is a query that the
 * container sent to ENGINE_RESOLVER, and each DATA from the host is an answer. */
#pragma once

#include <stdint.h>

#include "guest/protocol/frames.h"

/* The file server's tree appears at both. Mounts go on the first, and take from the second. */
#define CONTAINER_ROOT "/container"
#define CONTAINER_SHARE "/share"
#define CONTAINER_CGROUP "/container"
/* The session that creates a container has made its network namespace. */
#define CONTAINER_NETWORK "/proc/self/ns/net"

/* Docker answers for the names of containers at this address, in each container's namespace. */
#define ENGINE_RESOLVER "127.0.0.11"
#define RESOLVER_MAX_MESSAGE 4096

enum container_action {
    CONTAINER_CREATE = 1, /* the SPEC is a config.json. The command waits for START */
    CONTAINER_EXEC = 2,   /* the SPEC is the "process" of one. The command runs at once */
};

struct frame_container {
    uint32_t action;
    uint32_t on_terminal; /* as the SPEC says */
};

/* What the network card is to become. Requests for rtnetlink follow it. */
struct frame_card {
    uint32_t index;
    uint32_t mtu;
    char name[16]; /* terminated */
    uint8_t address[6];
    uint8_t reserved[2];
};

struct frame_signal {
    uint32_t number;
    uint32_t to_all; /* or else to the first process alone */
};

/* Nobody reads that output any more, so the agent closes its end. */
struct frame_hang_up {
    uint32_t is_stderr;
};
