/* The plan for a process of an OCI container, whose engine has chosen its files and network. */
#pragma once

#include "mayfly/plan/plan.h"

/* The limit on processes that stands for none. */
#define CONTAINER_MAX_PIDS (4u << 20)

int plan_container(struct plan *plan, const struct job *job, const struct places *places,
                   struct error *error);
