/* The proxy's process: sockets and the loop around the relay. */
#pragma once

#include "mayfly/network/proxy/dialer.h"

/* Starts as all zeros, and lasts as long as its process. */
struct proxy {
    int owner;
    struct proxy_config *config;
    int ports;  /* the socket for ports */
    int routes; /* for own_address.h */
    int listeners[MAX_PUBLISHED_PORTS];
    struct published_ports published;
    struct addresses upstream;
    struct channel channel;
    struct resolver resolver;
    struct relay relay;
    struct dialer dialer;
    bool asked_to_finish;
};

/* Sends the owner an event, and waits until it is on record. -ESHUTDOWN if the owner has gone. */
int proxy_tell(struct proxy *proxy, const struct proxy_event *event);

/* Returns 0 once the job's last bytes have left or the guest has hung up, and -EPROTO if the guest
 * broke the protocol. */
int proxy_serve(struct proxy *proxy);
