/* What the commands for lasting sandboxes share. */
#pragma once

#include "mayfly/command/options.h"
#include "mayfly/run/lasting.h"

/* Starts as `CALL_EMPTY`. */
struct call {
    struct job job;
    struct policy policy;
    struct operands operands;
    struct job_front front;
    struct result result;
    bool json;
};

#define CALL_EMPTY                                \
    {                                             \
        .front = {.out_fd = -1, .cancel_fd = -1 } \
    }

/* Options of a `struct call`. */
extern const struct setting call_tenant_settings[], call_json_settings[];

/* Reads the arguments, of which from `min` to `max` are operands, loads the policy, and makes
 * the front. Returns 1 if only help was asked for. */
int call_begin(struct call *call, const struct invocation *invocation,
               const struct option_group *groups, size_t min, size_t max);

/* Makes the first operand the job's sandbox. */
int call_take_sandbox(struct call *call);

/* Prints one line, and flushes it. It fails for NULL. */
int call_print_json(struct call *call, const json_t *value);

/* Says what went wrong, if `status` is negative, and returns the exit code. With --json, a refusal
 * that has an errno is also printed as {"error": {"errno", "message"}}. */
int call_end(const struct call *call, int status);

void call_free(struct call *call);
