/* What `mayfly` and mayfly-warden say to each other. They come from one build.
 *
 * A warden is a process that sets one container or gVisor sandbox up, and waits outside it. Its
 * stdin is a SOCK_SEQPACKET socket. The first message is a config, with two descriptors: the
 * agent's socket for streams, and the image's tree. With `has_mounts`, a struct shared_folders
 * follows it. Each later one is a byte, and is answered with a status. When the socket ends,
 * however its owner did, the warden takes the sandbox apart. */
#pragma once

#include <sys/types.h>

#include "mayfly/common/places.h"
#include "mayfly/job/limits.h"

#define WARDEN_PROGRAM "mayfly-warden"
#define WARDEN_VERSION 1

/* With this argument it only tries whether the host allows a sandbox, and says why not. */
#define WARDEN_PROBE "--probe"

enum engine {
    ENGINE_BUBBLEWRAP,
    ENGINE_RUNSC,
};

struct warden_config {
    uint32_t version;
    enum engine engine;
    struct limits limits;
    bool needs_cgroup;  /* the owner counts on cgroups, so it is a failure to have none */
    bool needs_all_ids; /* likewise, to have just one id */
    bool has_network;
    bool has_mounts;
    struct path program; /* the engine's */
    struct path agent;
    struct path tree;
};

/* The question that is answered only once the sandbox has ended, or a moment has passed. */
#define WARDEN_ASK_END 'e'
#define WARDEN_ASK_NOW 'n'

struct warden_status {
    bool has_ended;
    int wait_status; /* of the engine */
    bool ran_out_of_memory;
    int64_t cpu_ns; /* or a negative errno */
    char unsupported_call[48];
    char first_words[512]; /* of the warden, the engine or the agent; never the job's */
};
