/* The network namespace of a container, and the card in it. */
#pragma once

#include "guest/protocol/channel.h"
#include "vmm/base/error.h"

/* Moves the caller into a new namespace, whose loopback is up. With the payload of a CARD frame,
 * the machine's card goes along, and is set up as that says. */
int card_enter_namespace(const struct frame *card, struct error *error);
