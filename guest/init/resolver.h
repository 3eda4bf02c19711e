/* Stands in for the engine's name server, whose address is on the host's side of the card. */
#pragma once

#include "guest/protocol/channel.h"
#include "vmm/base/error.h"

/* Answers RESOLVER, and relays until the stream ends. */
int resolver_serve(struct channel *channel, struct error *error);
