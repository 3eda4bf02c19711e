/* One process tree to run in a sandbox, from its description to its verdict. */
#pragma once

#include <stdatomic.h>

#include "mayfly/agent/link.h"
#include "mayfly/agent/streams.h"
#include "vmm/base/io.h"

/* The host's count of processor time includes the guest's kernel and its devices, so it only backs
 * up the agent's. */
#define CPU_BACKSTOP_NS(limit) (2 * (limit) + 5 * NS_PER_SECOND)

/* For a caller that stands in for the task's first process. If the reader of an output stream
 * goes away, that process finds its pipe closed, and runs on. */
struct task_control {
    int signal_fd; /* each message on this socket is a struct frame_signal. May be -1 */
    void (*on_started)(void *context); /* or NULL */
    void *context;
    const atomic_bool
        *is_suspended; /* or NULL. The agent then gets no time to end the task itself */
};

/* Borrows all that it points to. */
struct task {
    struct texts argv;
    struct texts env;
    const char *user;
    const char *workdir;
    struct limits limits;
    uint32_t flags; /* enum start_flag */
    struct frame_fetch out;
    int64_t detached_ns;                /* with START_DETACHED: its time limit, or 0 */
    struct frame_window window;         /* with that and START_TERMINAL */
    const char *temporary_files[2];     /* to remove when it ends; the rest are NULL */
    const struct task_control *control; /* or NULL */
    const char *memory_variable;        /* a name under which it is told its limit, or NULL */
    bool lacks_out;                     /* there is to be no /job/out */
    bool keep;                          /* a call to a kept interpreter */
    const char *context;                /* that one's name, or NULL */
    bool needs_notebook;                /* and it asks for what came with PROTOCOL_PROCESSES */
};

/* Says what is to run. Files can then be copied in, and belong to the task's user. */
int task_describe(const struct task *task, struct link *link);

/* Starts the described task, and serves its streams until it ends or the host ends it. The link's
 * result gets the verdict and figures either way. Returns 0 if the agent reported the end, so that
 * the link can be used further. */
int task_run(const struct task *task, struct link *link, struct streams *streams);
