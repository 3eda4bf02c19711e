/* The tools that a model is offered. One table gives both their schemas and the check of their
 * arguments, so a model can set nothing that it is not shown. */
#pragma once

#include "mayfly/fronts/mcp/use.h"

enum mcp_kind {
    WORD,
    TEXT, /* which may hold NUL, as a WORD may not */
    NUMBER,
    INTEGER,
    BOOLEAN,
    WORDS,
    TEXTS_BY_NAME,
    OBJECT,
    OBJECTS,
};

/* An argument, or a field of the structured content. A field that is not required may be null. */
struct mcp_member {
    const char *name;
    enum mcp_kind kind;
    bool required;
    const char *description;
};

enum mcp_trait {
    ONLY_READS = 1,
    DESTROYS = 2,   /* it may lose what was in the sandbox */
    IDEMPOTENT = 4, /* a second call with the same arguments changes nothing more */
    RUNS_CODE = 8,  /* so it reaches whatever the server allows */
};

struct mcp_tool {
    const char *name, *title;
    mcp_action *action;
    unsigned traits;
    const char *description;
    struct mcp_member parameters[11];
    const struct mcp_member *fields; /* NULL if it gives no structured content */
};

/* It ends with a tool of no name, as each list of members does. */
extern const struct mcp_tool mcp_tools[];
