/* Who a request comes from. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NAME_CAPACITY 65

/* A token's name, and " (token:ID)". */
#define ACTOR_CAPACITY (NAME_CAPACITY + 24)

/* Each can do all that those before it can, except that a user cannot review. */
enum role {
    ROLE_REVIEWER, /* decides on its tenant's held jobs, and does nothing else */
    ROLE_USER,
    ROLE_APPROVER, /* is a user and a reviewer */
    ROLE_ADMIN,    /* acts for any tenant; the owner of the Unix socket is one */
    ROLE_COUNT,
};

struct caller {
    char tenant[NAME_CAPACITY]; /* the one that it acts for */
    /* For records: "NAME (token:ID)", "token:ID", "socket" or "anonymous". */
    char actor[ACTOR_CAPACITY];
    char name[NAME_CAPACITY]; /* these three are its token's, or empty */
    char token_id[13];
    int64_t expires_ns;
    enum role role;
    bool sees_all; /* an admin who named no tenant: totals and approvals cover every tenant */
};

/* The tenant whose totals and records it sees, or NULL for all. */
static inline const char *caller_scope(const struct caller *caller)
{
    return caller->sees_all ? NULL : caller->tenant;
}
