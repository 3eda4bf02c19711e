/* The socket on which later commands reach the owner of a container's VM. */
#pragma once

#include "mayfly/fronts/runtime/state.h"

/* A container outlives an upgrade, so these numbers never change their meaning. */
enum owner_request {
    OWNER_START = 1,
    OWNER_CONNECT = 2, /* the answer has a new stream to the agent */
    OWNER_PAUSE = 3,
    OWNER_RESUME = 4,
};

/* Returns the stream for OWNER_CONNECT, and else 0. */
int control_ask(const struct container_state *state, enum owner_request request,
                struct error *error);

/* Returns the owner's socket. */
int control_listen(const struct container_state *state, struct error *error);

/* Returns the connection to answer on. -EINVAL once the listener has been shut down. */
int control_accept(int listener, enum owner_request *request);

/* `failure` is NULL for a success, and `stream` is -1 for none. */
void control_answer(int client, const struct error *failure, int stream);
