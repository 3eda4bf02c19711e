/* Tells of each held job: in the log, in the metrics, and to the webhook of --notify. */
#pragma once

#include "mayfly/fronts/service/service.h"

/* Sets the service's `hold_listener`, which lasts as long as the process: a receiver that hangs
 * must not delay its end. */
int notices_open(struct service *service, struct error *error);

/* Begins to post, with links that start with `url`, which may be empty. */
int notices_start(struct service *service, const char *url, struct error *error);

struct notice_counts {
    uint64_t held, failed_posts;
};

struct notice_counts notices_count(const struct service *service);
