/* A sandbox's network, as its owner holds it: a proxy process, and a thread that puts what the
 * proxy tells into the audit log. */
#pragma once

#include "mayfly/audit/audit.h"
#include "mayfly/isolation/isolation.h"
#include "mayfly/job/destination.h"
#include "mayfly/job/traffic.h"

/* Borrows all that it points to, for as long as the network is open. */
struct network_request {
    const struct texts *allow;
    const struct published_ports *published;
    struct network_caps caps;
    struct audit_subject subject;
};

struct network;

/* Gives a started sandbox its network, over a stream of its own. In a fresh sandbox that must not
 * be the first, which the warm runner waits for. Fails through `result`. */
int network_open(struct network **network, const struct network_request *request,
                 struct sandbox *sandbox, int cancel_fd, int64_t timeout_ns, struct result *result);

/* What has gone through so far. */
void network_read_traffic(struct network *network, struct traffic *traffic);

/* Waits, briefly, until what a job sent just before it ended has left the host. */
void network_finish(struct network *network, int cancel_fd);

/* Ends the proxy, and adds its traffic to `result`. If the proxy had failed, a verdict that was the
 * job's own becomes `crashed` or `error`. Does nothing if *network is NULL, as it is afterwards. */
void network_close(struct network **network, struct result *result);

/* Sets the variables that lead HTTP clients to the proxy. */
int network_assign_variables(struct texts *env);

struct network_caps network_caps_with_defaults(struct network_caps asked);
