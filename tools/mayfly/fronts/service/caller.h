/* Who a request comes from. */
#pragma once

#include <stdbool.h>

#define NAME_CAPACITY 65

/* Each can do all that those before it can. */
enum role {
    ROLE_USER,
    ROLE_APPROVER, /* decides on its tenant's held jobs */
    ROLE_ADMIN,    /* acts for any tenant; the owner of the Unix socket is one */
    ROLE_COUNT,
};

struct caller {
    char tenant[NAME_CAPACITY]; /* the one that it acts for */
    char actor[NAME_CAPACITY];  /* for the audit log: "token:ID", "socket" or "anonymous" */
    enum role role;
    bool sees_all; /* an admin who named no tenant: totals and approvals cover every tenant */
};
