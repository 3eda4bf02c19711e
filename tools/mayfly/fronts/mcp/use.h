/* One call of a tool, as its action sees it. */
#pragma once

#include "mayfly/fronts/mcp/session.h"
#include "mayfly/job/json_values.h"

/* Its arguments have the names and types of the tool's parameters. */
struct mcp_use {
    struct mcp_session *session;
    json_t *arguments;
    struct job_front front;
    struct job job;
    json_t *content;
    json_t *structured; /* an object, for the tool's fields */
    struct result result;
};

/* Fails through the result, whose verdict is `invalid` until something sets it. */
typedef int mcp_action(struct mcp_use *use);

/* NULL if it was left out. */
const char *mcp_word(const struct mcp_use *use, const char *name);

/* These leave `field` alone if the argument was left out. */
int mcp_read(struct mcp_use *use, const char *name, json_reader *read, void *field);
int mcp_read_scalar(struct mcp_use *use, const char *name, setter *set, void *field);

/* The argument "wait", in seconds, which is cut to the server's limit for one call. */
int mcp_read_wait(struct mcp_use *use, int64_t *wait_ns);

/* These begin the job, for a new sandbox or for the one that "sandbox" names. */
int mcp_begin_fresh(struct mcp_use *use);
int mcp_begin_in_sandbox(struct mcp_use *use);

/* Takes `fields`, and gives them both as structured content and as JSON text. */
int mcp_answer(struct mcp_use *use, json_t *fields);

/* The same for {name: items}, cut to the server's budget, with the number "left_out". */
int mcp_answer_list(struct mcp_use *use, const char *name, const json_t *items);
