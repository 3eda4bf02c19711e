/* Makes the connections that the relay has allowed: it connects, asks the upstream proxy if there
 * is one, and puts an interceptor in the way where one is needed. */
#pragma once

#include "mayfly/network/intercept/interceptor.h"
#include "mayfly/network/proxy/relay.h"

/* Fewer than the guest's ids would not do, and some linger after their passage has closed. */
#define MAX_INTERCEPTORS (TUNNEL_GUEST_IDS + 32)

/* Starts as all zeros, and lasts as long as its process. */
struct dialer {
    struct signer signer;                          /* if there are secrets */
    struct http_reader *answers[TUNNEL_GUEST_IDS]; /* while the upstream proxy has yet to answer */
    struct interceptor *interceptors[MAX_INTERCEPTORS];
};

/* As `dial` in struct relay_world. */
int dialer_connect(const struct destination *address);

static inline bool dialer_is_at_work(const struct passage *passage)
{
    return passage->state == PASSAGE_OPENING && passage->fd >= 0;
}

/* For a passage that it is at work on: what to poll for, and the next step, which is also due at
 * the dialing's deadline. */
struct pollfd dialer_watch(const struct dialer *dialer, const struct relay *relay, uint32_t id);
int dialer_serve(struct dialer *dialer, struct relay *relay, uint32_t id, bool is_ready);

/* Has small writes sent at once. */
void dialer_send_without_delay(int fd);
