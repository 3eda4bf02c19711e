/* The service's errors: {"error": {"code": "not_found", "message": "..."}}. Codes never change. */
#pragma once

#include "vmm/base/error.h"

/* Its name here, its code, and its HTTP status. */
#define FOR_EACH_PROBLEM(X)                              \
    X(INTERNAL, "internal", 500)                         \
    X(BAD_REQUEST, "bad_request", 400)                   \
    X(INVALID_JOB, "invalid_job", 400)                   \
    X(UNAUTHORIZED, "unauthorized", 401)                 \
    X(FORBIDDEN, "forbidden", 403)                       \
    X(DENIED, "denied", 403)                             \
    X(NOT_FOUND, "not_found", 404)                       \
    X(METHOD_NOT_ALLOWED, "method_not_allowed", 405)     \
    X(CONFLICT, "conflict", 409)                         \
    X(IDEMPOTENCY_CONFLICT, "idempotency_conflict", 409) \
    X(TOO_LARGE, "too_large", 413)                       \
    X(QUOTA_EXCEEDED, "quota_exceeded", 429)             \
    X(BAD_GATEWAY, "bad_gateway", 502)                   \
    X(UNAVAILABLE, "unavailable", 503)

#define PROBLEM_ENUMERATOR(name, code, status) PROBLEM_##name,
enum problem_kind {
    FOR_EACH_PROBLEM(PROBLEM_ENUMERATOR) PROBLEM_KINDS
};

/* Starts as all zeros, so a call that fails through `&problem->words` alone is `internal`. */
struct problem {
    enum problem_kind kind;
    struct error words; /* not yet escaped */
    const char *quota;  /* a constant that names the one which was exceeded, or NULL */
    int os_error;       /* as in struct result */
};

/* Returns a negative number. */
int problem_set(struct problem *problem, enum problem_kind kind, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* For a call that was given &problem->words: sets the kind if `status` is negative, and returns
 * `status`. */
int problem_blame(struct problem *problem, enum problem_kind kind, int status);

/* Its words, safe to show. */
struct error problem_message(const struct problem *problem);

const char *problem_code(enum problem_kind kind);
unsigned problem_status(enum problem_kind kind);
