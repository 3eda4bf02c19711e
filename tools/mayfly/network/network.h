/* A sandbox's network, as its owner holds it: a proxy process, and a thread that puts what the
 * proxy tells into the audit log. Where nothing needs the proxy sooner, that thread starts it when
 * the guest first speaks, so a job that makes no connection does not pay for one. */
#pragma once

#include "mayfly/audit/audit.h"
#include "mayfly/isolation/isolation.h"
#include "mayfly/network/credentials.h"

/* Borrows all that it points to, for as long as the network is open. */
struct network_request {
    const struct texts *allow;
    const struct public_only *public_only;
    const struct published_ports *published;
    const struct credentials *credentials;
    struct network_caps caps;
    struct audit_subject subject;
    bool is_lasting;
    bool agent_may_be_old; /* the sandbox is from a snapshot */
};

struct network;

/* Gives a started sandbox its network, over a stream of its own. In a fresh sandbox that must not
 * be the first, which the warm runner waits for. Fails through `result`. */
int network_open(struct network **network, const struct network_request *request,
                 struct sandbox *sandbox, int cancel_fd, int64_t timeout_ns, struct result *result);

/* The request's ports in their order and any later ones, each with the host's port that it got. */
const struct published_ports *network_published(const struct network *network);

/* Waits, briefly, until what a job sent just before it ended has left the host. */
void network_finish(struct network *network, int cancel_fd);

/* Returns a descriptor that holds the agent's stream open, or -1 if a proxy has that. A guest that
 * is about to be destroyed is then not woken to take its network down. */
int network_keep_stream(struct network *network);

/* Ends the proxy, and adds its traffic to `result`. If the proxy had failed, a verdict that was the
 * job's own becomes `crashed` or `error`. Does nothing if *network is NULL, as it is afterwards. */
void network_close(struct network **network, struct result *result);

struct network_caps network_caps_with_defaults(struct network_caps asked);

/* Whether that port of the host's could be published now. */
bool network_port_is_free(uint16_t port);

/* The rest is only for a network that `is_lasting`. */

/* What has gone through so far. */
void network_read_traffic(struct network *network, struct traffic *traffic);

/* When a port last carried anything, on the monotonic clock, or 0. */
int64_t network_port_used_ns(const struct network *network);

/* What a fork's proxy must go on with, or NULL if there are no secrets. */
const struct authority *network_authority(const struct network *network);

/* Listens on the host's loopback. It fails through `result`. */
int network_publish(struct network *network, struct published_port port, struct result *result);

/* Returns a non-blocking stream that leads to the guest's port, as a connection to a published port
 * would. It is reset, or ends at once, if nothing listens there. It fails through `result`. */
int network_connect(struct network *network, uint16_t port, struct result *result);
