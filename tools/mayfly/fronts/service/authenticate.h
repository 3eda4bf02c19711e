/* From a request's headers and socket to its caller. */
#pragma once

#include "mayfly/fronts/service/route.h"

/* Sets the caller of a request that has a route, and checks that it may use that route. */
int authenticate(struct request *request, int socket);
