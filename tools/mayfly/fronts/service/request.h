/* One HTTP request, as a route's handler sees it. It has a thread of its own, so it may block. */
#pragma once

#include <errno.h>
#include <jansson.h>
#include <stdint.h>
#include <sys/types.h>

#include "mayfly/common/setting.h"
#include "mayfly/common/texts.h"
#include "mayfly/fronts/service/accounts.h"
#include "mayfly/fronts/service/problem.h"

#define MAX_ROUTE_PARAMETERS 2

#define GAVE_UP_WAITING \
    "the client hung up, or the service stopped, while the request waited for room"

struct request {
    struct service *service;
    const struct route *route;
    const char *method;
    struct caller caller;                   /* empty on an ACCESS_OPEN route */
    struct account *account;                /* of the caller's tenant */
    char *parameters[MAX_ROUTE_PARAMETERS]; /* the route's {names} in order, decoded, with no NUL */
    char *sandbox;                          /* the id, if something other than the path gives it */
    uint64_t max_body_bytes;
    struct bytes body;      /* whole, and mapped if it is large */
    struct problem problem; /* the answer, if the handler fails */
    char location[48];      /* a header of the answer, even of a failure, unless it is empty */

    /* The frame's own. */
    struct client *client;
    struct MHD_Connection *connection;
    struct MHD_Response *response;
    struct bridge *bridge; /* that the response will begin */
    unsigned status;
    int cancel_fd;
    struct blob spooled_body;
    struct claim body_claim, memory_claim, reply_claim;
};

/* For `return refuse(request, PROBLEM_NOT_FOUND, "...")`. 429 and 503 get a Retry-After. */
#define refuse(request, ...) problem_set(&(request)->problem, __VA_ARGS__)

/* The same for PROBLEM_QUOTA_EXCEEDED, with the quota's name for programs to read. */
#define refuse_quota(request, name, ...)                                                      \
    (refuse(request, PROBLEM_QUOTA_EXCEEDED, __VA_ARGS__), (request)->problem.quota = (name), \
     -EDQUOT)

/* NULL if there is none. */
const char *request_header(const struct request *request, const char *name);
const char *request_query(const struct request *request, const char *name);

/* Adds each value of a parameter that may be repeated. */
int request_query_all(const struct request *request, const char *name, struct texts *values);

/* ?name, ?name=true or ?name=1 gives 1, and false, 0 or nothing gives 0. All else is refused. */
int request_flag(struct request *request, const char *name);

/* Reads ?name as a number from `min` to `max`. If there is none, `number` stays as it is. */
int request_number(struct request *request, const char *name, uint64_t min, uint64_t max,
                   uint64_t *number);

/* Reads ?limit and ?cursor. With no cursor, `cursor` stays as it is. */
int request_page(struct request *request, int64_t *limit, int64_t *cursor);

/* The body as a JSON object, which the caller releases. An empty body is an empty object. */
int request_json(struct request *request, json_t **object);

/* For a body that is an object with only `key`: gives its value to a setter. `shape` says what the
 * body must be. */
int request_one_value(struct request *request, const char *key, const char *shape, setter *set,
                      void *field);

/* For a body that is empty or {"reason": TEXT}. With none, `reason` stays as it is. It borrows from
 * `body`, which the caller releases. */
int request_reason(struct request *request, json_t **body, const char **reason);

/* Waits until there is memory to parse and judge the body. Refuses JSON with so many values that it
 * would take far more memory parsed than as text. */
int request_make_room_for_json(struct request *request);

/* The same for a body that is only judged. */
int request_make_room(struct request *request);

/* Gives that memory back, which must be done before a long wait. */
void request_return_memory(struct request *request);

/* For a body that is growing, or is being unpacked: counts `bytes` of the disk in all for it. That
 * waits only the first time. */
int request_reserve_body(struct request *request, uint64_t bytes);

/* Refuses it as larger than `max_body_bytes`. */
int request_refuse_size(struct request *request);

/* Makes a JSON value the body, and releases that. */
int request_replace_body_with_json(struct request *request, json_t *value);

/* These give the memory back too. The first makes `blob` the body, and leaves it empty. */
int request_replace_body(struct request *request, struct blob *blob);
void request_drop_body(struct request *request);

/* The most that the tenant's bodies, or its replies, may take of the disk: `max_bytes`, or less if
 * it may store less. */
uint64_t request_disk_bound(struct request *request, uint64_t max_bytes);

/* Refuses the request because `what` could not be written to the disk, with this errno. */
int request_blame_disk(struct request *request, const char *what, int status);

/* A borrowed descriptor that is readable once the client has gone or the service has given up
 * draining, or -1 if there is none to spare. */
int request_cancel_fd(struct request *request);

/* For a handler that is about to make a reply of up to `bytes`: waits while the tenant has too many
 * that it has not read. Without this, a large reply is refused then. */
int reply_reserve(struct request *request, uint64_t bytes);

/* A handler that succeeds calls one of these. reply_json releases `value`, and fails for NULL. */
int reply_json(struct request *request, unsigned status, json_t *value);
int reply_page(struct request *request, const char *name, json_t *borrowed, int64_t cursor_or_0);
int reply_bytes(struct request *request, unsigned status, const char *content_type,
                const void *data, size_t size);
int reply_blob(struct request *request, unsigned status, const char *content_type,
               const struct blob *borrowed);
int reply_constant(struct request *request, const char *content_type, const void *data,
                   size_t size);
int reply_nothing(struct request *request); /* 204 */

/* A 200 whose body comes after the handler has returned. `read` may block, and returns how much it
 * gave, 0 at the end or a negative errno. `release` is called even if this fails. */
struct reply_source {
    ssize_t (*read)(void *context, char *to, size_t capacity);
    void (*release)(void *context);
    void *context;
    uint64_t size; /* or 0 if it is not known */
};
int reply_stream(struct request *request, const char *content_type, struct reply_source source);

json_t *problem_to_json(const struct problem *problem);

/* For the frame: answers with the `problem`, in place of any other reply. */
int reply_problem(struct request *request);

/* Adds a header to the reply that has been made. */
int reply_header(struct request *request, const char *name, const char *value);
