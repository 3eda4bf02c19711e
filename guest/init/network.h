/* The guest's end of the network. It decides nothing: the host's proxy does. */
#pragma once

#include "guest/protocol/channel.h"
#include "vmm/base/error.h"

/* Answers FRAME_NETWORK, and then carries connections until the stream ends (-ECONNRESET).
 * `names_fd` is the file of stand_ins.h. */
int network_serve(struct channel *channel, const struct frame *request, int names_fd,
                  struct error *error);
