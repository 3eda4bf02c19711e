/* The service's life: starting, upkeep, signals and draining. */
#pragma once

#include "mayfly/fronts/service/service.h"

/* Serves until SIGTERM or SIGINT. Fails only if it cannot start. */
int daemon_run(const struct service_options *options, const struct places *places,
               struct error *error);
