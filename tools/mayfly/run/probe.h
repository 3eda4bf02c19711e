/* Tells a host that can run nothing from jobs that ask for what it lacks. */
#pragma once

#include "mayfly/run/front.h"

/* Runs `true` in a sandbox of the shape that `defaults` describe, with the places, policy, actor
 * and `cancel_fd` of `front`. Returns -EIO, with the cause, if the host is at fault, and -ECANCELED
 * if that cannot be told. A probe that the policy denies or holds finds no fault. */
int probe_host(const struct job *defaults, const struct job_front *front, struct error *error);
