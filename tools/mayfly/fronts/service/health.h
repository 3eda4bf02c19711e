/* Whether jobs can run. */
#pragma once

#include "mayfly/fronts/service/request.h"

/* Fails if service_check does, or the disk is full. After a job has ended as `error`, it also runs
 * one of its own now and then, and fails for as long as that does. */
int health_check(struct service *service, int cancel_fd, struct error *error);
