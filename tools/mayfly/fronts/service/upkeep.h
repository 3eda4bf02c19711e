/* What the service does with no request to prompt it. */
#pragma once

#include "mayfly/fronts/service/cpu_gauge.h"
#include "mayfly/fronts/service/service.h"

/* Starts as all zeros. */
struct upkeep {
    int64_t chores_due_ns;
    int64_t metered_ns;
    int64_t gauge_due_ns;
    struct cpu_gauge gauge;
};

/* Does whatever is due. Call it a few times a second. */
void upkeep_run(struct upkeep *upkeep, struct service *service);
