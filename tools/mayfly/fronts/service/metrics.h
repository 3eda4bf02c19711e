/* Prometheus's text format. Labels come from fixed lists, so none is a tenant's to choose. */
#pragma once

#include <stdio.h>

#include "mayfly/fronts/service/request.h"

/* The whole host's, which only an admin may see. */
void metrics_write_host(FILE *to, struct service *service);

/* What any caller may see: the version, and the sandboxes and snapshots of `tenant`, or of every
 * tenant for NULL. */
int metrics_write_tenant(FILE *to, struct service *service, const char *tenant,
                         struct error *error);
