/* What a bug report must say of this host, and what in it makes microVMs slow. */
#pragma once

#include "mayfly/common/findings.h"
#include "mayfly/common/places.h"

/* Adds the version of Mayfly, the processor and the kernel. */
void host_report_describe(struct findings *findings);

/* Adds a finding for each known cause of slowness, which is not ok, and has the cure, if this host
 * has it. Only for a host that has passed monitor_check_host. */
void host_report_speed(const struct places *places, struct findings *findings);
