/* A stand-in for the agent of a guest that has been taken over. `mayfly run -- NAME [OPERAND]`
 * makes it answer START with the misdeed of that name. */
#pragma once

#include "guest/protocol/channel.h"

/* Returns once the misdeed is done, and the stream should end. */
void misdeed_commit(struct channel *host, const char *name, const char *operand);

/* Answers a request of lasting.h with a lie, which a file's path or a pid chooses. */
void lie_about_sandbox(struct channel *host, const struct frame *request);

/* These block, and end the process when the host hangs up. */
void host_receive(struct channel *host, struct frame *frame);
void host_send(struct channel *host, enum frame_type type, const void *payload, size_t size);
void host_flush(struct channel *host);
