/* What the calls of one `mayfly mcp` share: the options that bound them, and their sandboxes. */
#pragma once

#include <pthread.h>

#include "mayfly/run/lasting.h"

#define MCP_ACTOR "mcp" /* in the audit log */
#define MCP_MAX_SANDBOXES 64
#define MCP_MAX_CALLS 256 /* running or waiting */

/* Only the last group changes once calls have begun. */
struct mcp_session {
    const struct places *places;
    struct job defaults;
    struct limits max; /* a call may ask for no more than it gets by default */
    struct policy policy;
    struct timeouts timeouts;
    uint64_t slots;
    uint64_t max_sandboxes;
    uint64_t text_bytes; /* of one stream or file, in one reply */

    pthread_mutex_t lock;
    struct sandbox_id sandboxes[MCP_MAX_SANDBOXES];
    size_t sandbox_count;
    size_t starting_count;
};

/* Sets `max` from the defaults, and from their snapshot if they name one. */
int mcp_session_find_ceilings(struct mcp_session *session, struct error *error);

/* Like lasting_create, within the session's number of sandboxes. It ends with this process. */
int mcp_session_create(struct mcp_session *session, const struct job *job, struct timeouts timeouts,
                       const struct job_front *front, struct sandbox_id *id, struct result *result);

/* Fails, in the same words whether or not it exists, unless this session made the sandbox. */
int mcp_session_check(struct mcp_session *session, const char *id, struct error *error);

/* Copies the ids of the sandboxes that still live, oldest first, and returns their number. */
size_t mcp_session_list(struct mcp_session *session, struct sandbox_id ids[MCP_MAX_SANDBOXES]);

/* Returns once its sandboxes are gone. No call may be running. */
void mcp_session_close(struct mcp_session *session);
