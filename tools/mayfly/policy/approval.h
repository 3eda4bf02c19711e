/* The jobs that are held for a person, as files in the state folder. Safe from any number of
 * threads and processes. Each change is in the audit log before it takes effect. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "mayfly/audit/audit.h"
#include "mayfly/common/digest.h"

enum approval_state {
    APPROVAL_NONE, /* never held, or already used */
    APPROVAL_PENDING,
    APPROVAL_APPROVED,
    APPROVAL_DENIED,
    APPROVAL_EXPIRED,
};

/* Ties requests to a process: once it is gone, they are neither listed nor kept. Any number can
 * share one. Starts as all zeros, and is opened by its first request. */
struct approval_owner {
    char id[17];
    int fd; /* if there is an id */
    const struct places *places;
};

void approval_owner_close(struct approval_owner *owner);

/* The request's id is the subject's `job_id`, and its submitter the `actor`, else this user. */
struct approval_request {
    const struct audit_subject *subject;
    struct approval_owner *owner; /* NULL keeps it across restarts, of the host too */
    json_t *rules;                /* those that hold it, each with its "name" and "reason" */
    json_t *job;                  /* from description.h */
    struct digest digest;
    int64_t timeout_ns;
};

int approval_ask(const struct places *places, const struct approval_request *request,
                 struct error *error);

/* Reads one small file, and changes nothing. A request that cannot be read is APPROVAL_NONE. */
enum approval_state approval_poll(const struct places *places, const char *id);

/* Uses up a request that is no longer pending, and returns its state. For all but an approval of
 * this `digest`, which alone gives APPROVAL_APPROVED, `error` says why the job may not run. */
int approval_redeem(const struct places *places, const char *id, const struct digest *digest,
                    struct error *error);

/* Removes a request in any state. It is no failure if there is none. */
int approval_withdraw(const struct places *places, const char *id, struct error *error);

struct approval_decision {
    bool approve;
    const char *approver; /* a token's name, say; NULL for this user */
    const char *tenant;   /* the only one whose requests can be seen, or NULL for all */
    const char *reason;   /* or NULL */
};

/* -ENOENT for no such request, -EALREADY if it has been decided or has expired, and -EPERM if a
 * named approver would approve what they submitted. */
int approval_decide(const struct places *places, const char *id,
                    const struct approval_decision *decision, struct error *error);

/* Gives an array of the pending requests, oldest first, as `mayfly approvals --json` prints it.
 * `tenant` and `id` narrow it unless they are NULL. */
int approval_list(const struct places *places, const char *tenant, const char *id, json_t **list,
                  struct error *error);

struct approval_page {
    int64_t after_ns; /* starts past this time of holding. It is left for the next page, or as 0 */
    int64_t limit;
    uint64_t max_bytes; /* ends once its jobs' descriptions reach this */
    bool is_brief;      /* leaves those out */
};

/* The same, a part at a time. */
int approval_list_page(const struct places *places, const char *tenant, const char *id,
                       struct approval_page *page, json_t **list, struct error *error);

/* What became of a request that is no longer pending, by the audit log: an object with "state" and
 * "time", and perhaps "by" and "reason". -ENOENT if the tenant, or any for NULL, had none. */
int approval_find_outcome(const struct places *places, const char *tenant, const char *id,
                          json_t **outcome, struct error *error);

/* Removes the requests of owners that are gone, and those that nobody has come back for. */
unsigned approval_collect_garbage(const struct places *places);
