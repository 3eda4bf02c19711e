/* Tenants that have been stopped. Each is a file in the state folder, so every front obeys it, and
 * it outlasts a restart. docs/tenants.md has the format. */
#pragma once

#include "mayfly/audit/audit.h"
#include "mayfly/common/texts.h"
#include "mayfly/job/result.h"

/* Stops the subject's tenant, even if the log cannot be written. `reason` may be NULL. */
int stop_place(const struct audit_subject *subject, const char *reason, struct error *error);

/* -ENOENT if the tenant is not stopped. */
int stop_lift(const struct audit_subject *subject, struct error *error);

/* Fails through `result`, as `denied`, for a tenant that is stopped. */
int stop_check(const struct places *places, const char *tenant, struct result *result);

/* Its "tenant", and the "time", "by" and "reason" that are known. NULL if it is not stopped. */
json_t *stop_describe(const struct places *places, const char *tenant);

int stop_list_tenants(const struct places *places, struct texts *tenants);

/* An array of stop_describe's objects, or NULL if memory ran out. */
json_t *stop_list(const struct places *places);
