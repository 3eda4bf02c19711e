/* Sandboxes and snapshots as E2B's control plane shows them. */
#pragma once

#include "mayfly/fronts/service/e2b/common.h"

/* With its tokens, if `for_connecting`. NULL if memory ran out. */
json_t *e2b_describe(const struct request *request, const struct record *record,
                     bool for_connecting);

json_t *e2b_describe_snapshot(const char *name);

/* Whole handlers. */
int e2b_list_sandboxes(struct request *request);
int e2b_list_snapshots(struct request *request);
