/* The audit log: one record for each job, decision, action, connection and limit hit. A record
 * never holds code, output or the value of a variable. Safe from any number of threads and
 * processes. */
#pragma once

#include <jansson.h>

#include "mayfly/common/places.h"

#define AUDIT_ID_DIGITS 16

/* What a record is about. It borrows its texts, of which all but `tenant` may be NULL. */
struct audit_subject {
    const struct places *places;
    const char *tenant;
    const char *job_id; /* ties the records of one job together */
    const char *label;  /* the caller's own name for the job */
    const char *actor;  /* who asked, if that is not just this process's user: a token, say */
};

/* Appends a record with the members of the object `details`, which it releases. `event` is "job",
 * "decision", "connection", "network" or "limit". If this fails, what was to be recorded must not
 * happen. */
int audit_write(const struct audit_subject *subject, const char *event, json_t *details,
                struct error *error);

/* The same for the event "action": work that runs no job, and passes no gate. */
int audit_action(const struct audit_subject *subject, const char *action, json_t *details,
                 struct error *error);

/* For an action that has removed or revoked something. That must work even when the log does not,
 * since it is how a full disk is cleared and an intruder is shut out. */
void audit_removal(const struct audit_subject *subject, const char *action, json_t *details);

/* A JSON string for who acts: `actor`, or this process's user if that is NULL. */
json_t *audit_name_of(const char *actor);
