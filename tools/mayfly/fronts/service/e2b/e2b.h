/* E2B's API, as the rest of the service sees it. docs/e2b.md says what it offers. Each route only
 * translates: the work, and every check, is that of Mayfly's own routes. */
#pragma once

#include "mayfly/fronts/service/request.h"

#define DOMAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-:"

/* Ended by NULL. */
extern const struct route *const e2b_route_tables[];

/* A request whose host is PORT-ID.DOMAIN takes this route, whatever its path. */
bool e2b_is_for_port(const struct request *request);
extern const struct route e2b_port_route;

/* As authenticate and reply_problem, for those routes. */
int e2b_authenticate(struct request *request);
int e2b_reply_problem(struct request *request);

/* Ends the watches that nobody has polled for long, as of `now_ns`. */
void e2b_drop_watches(struct service *service, int64_t now_ns);
