/* PID 1's table of the sessions that outlive their streams: the supervisor of each detached
 * process, and the holder of each context. An entry has a mailbox, and a file that describes it. A
 * process's entry outlives its supervisor, until MAX_ENDED_PROCESSES newer ones have ended. */
#pragma once

#include "guest/init/mailbox.h"

enum registry_kind {
    REGISTRY_PROCESS,
    REGISTRY_CONTEXT,
};

/* An entry comes as a letter with its name, its serial number, and these. */
enum {
    ENTRY_MAILBOX_FD,
    ENTRY_FILE_FD,
};

/* A mailbox, made in PID 1 for sessions to inherit. */
struct registry {
    int ends[2];
};

/* For PID 1, when `ends[0]` is readable. */
void registry_serve(const struct registry *registry);

/* For a new session: drops its copy of the table. */
void registry_leave(void);

/* -EAGAIN if there are as many of that kind as there may be. */
int registry_check_room(const struct registry *registry, enum registry_kind kind);

/* Makes an entry with `file`, and returns the end of its mailbox to read. If a living session has
 * the name, it gives -EEXIST and that `entry`. */
int registry_claim(const struct registry *registry, enum registry_kind kind, const char *name,
                   int file, struct letter *entry);

/* These two give -ENOENT if there is none. The second replaces `entry`, which starts as LETTER(),
 * with the one that was made after it. */
int registry_find(const struct registry *registry, enum registry_kind kind, const char *name,
                  struct letter *entry);
int registry_next(const struct registry *registry, enum registry_kind kind, struct letter *entry);
