/* Ports of a running sandbox. As in lasting.h, the job names the sandbox and its tenant, and here
 * also has a `port`. Its `network_caps` hold if the sandbox was created with none. */
#pragma once

#include "mayfly/run/front.h"

/* Passes the policy and approval as -p does, opens the port, and returns the host's port. One that
 * is open already needs no second approval, but the policy of the moment can still deny it. */
int lasting_open_port(const struct job *job, const struct job_front *front, struct result *result);

/* The same for a port that `port_is_private`. Returns a stream as network_connect does. */
int lasting_connect_port(const struct job *job, const struct job_front *front,
                         struct result *result);
