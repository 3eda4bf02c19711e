/* The two processes on the host for each process that an engine starts in a container.
 *
 * The stand-in has the pid that the engine knows. It passes signals on, and exits with the code of
 * the guest's process. Its child, the owner, does all the work. They are apart so that the stand-in
 * can live in the container's view, and so that the owner can tidy up after SIGKILL. */
#pragma once

#include <jansson.h>

#include "guest/protocol/container.h"
#include "mayfly/common/setting.h"
#include "mayfly/sharing/view.h"

/* The owner's ends. It starts with every signal blocked. */
struct stand_in_owner {
    pid_t stand_in;
    int caller;    /* until stand_in_report */
    int signal_fd; /* as in struct task_control */
    int cancel_fd; /* readable once the process is to be killed */
};

/* What `create`, `run` and `exec` are told. */
struct stand_in_options {
    char *console_socket;
    char *pid_file;
    bool detach;
};

extern const struct setting stand_in_settings[];

struct stand_in_request {
    const struct stand_in_options *options;
    const json_t *process;
    /* These three are NULL unless it is for a container's first process. */
    const char *network; /* the namespace for both processes to enter, or "" for a new one */
    const struct view *view;
    int *alive; /* a descriptor that the stand-in alone is to keep */
    /* The owner's work. It calls stand_in_report, and ends with stand_in_exit. */
    void (*own)(struct stand_in_owner *owner, void *context);
    void *context;
};

/* The caller's ends. Starts as STAND_IN_NONE. */
struct stand_in {
    pid_t pid;
    int talk;
    int leash; /* if this closes before stand_in_release, the process is killed */
};

#define STAND_IN_NONE ((struct stand_in){.talk = -1, .leash = -1})

/* Returns once the stand-in is in its namespaces. The owner waits for stand_in_launch. */
int stand_in_start(struct stand_in *stand_in, const struct stand_in_request *request,
                   struct error *error);

/* Lets the owner work, waits for its report, and writes the pid file. */
int stand_in_launch(struct stand_in *stand_in, const struct stand_in_options *options,
                    struct error *error);

/* The caller ends with one of these three. The second passes its own signals on, and returns the
 * exit code. The third kills the process, unless one of the others came first. */
void stand_in_release(struct stand_in *stand_in);
int stand_in_wait(struct stand_in *stand_in);
void stand_in_close(struct stand_in *stand_in);

/* For any process: unlike kill(), this reaches the guest with SIGSTOP too, and SIGKILL leaves the
 * stand-in time to see the VM stop. */
int stand_in_signal(int pidfd, struct frame_signal signal);

/* For the owner. `failure` is NULL for a success. */
void stand_in_report(struct stand_in_owner *owner, const struct error *failure);
void stand_in_exit(struct stand_in_owner *owner, int code);
