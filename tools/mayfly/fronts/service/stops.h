/* The service's part in stopping a tenant: policy/stop.h only refuses new work. */
#pragma once

#include "mayfly/fronts/service/service.h"

/* Ends what stopped tenants still have, since a stop may come from the command line, or at the
 * moment that some work starts. */
void stops_enforce(struct service *service);
