/* Joins a guest's network card to the interface that a container engine has put in the caller's
 * network namespace. Traffic control passes each frame between that interface and a tap, so the
 * guest takes the namespace's place on the engine's network. */
#pragma once

#include "guest/protocol/container.h"
#include "mayfly/common/bytes.h"
#include "vmm/base/error.h"

/* Starts as CARD_NONE. */
struct card {
    struct frame_card interface; /* its index is 0 if the engine has given none */
    int tap;
    struct bytes requests; /* for the guest's kernel: the interface's addresses and routes */
};

#define CARD_NONE ((struct card){.tap = -1})

/* Only looks. Fails if the namespace has what one card cannot stand for. */
int card_find(struct card *card, struct error *error);

/* With `spares_lookups`, the namespace can still ask name servers for itself, as Docker's does. */
int card_join(struct card *card, bool spares_lookups, struct error *error);

void card_close(struct card *card);
