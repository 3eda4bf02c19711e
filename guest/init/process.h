/* The first process of a job, with its group and its standard streams. */
#pragma once

#include "guest/init/command.h"
#include "guest/init/group.h"
#include "guest/init/user.h"
#include "guest/protocol/container.h"

#define STREAM_COUNT 3

/* Starts as `{0}`. Arrays are indexed by STDIN_FILENO and its kin. */
struct process {
    bool is_open;
    bool on_terminal;
    bool ends_with_machine;
    uint32_t container_action; /* how crun made it, or 0 */
    struct group group;
    int ends[STREAM_COUNT];       /* the agent's, which never block; -1 once closed */
    int child_ends[STREAM_COUNT]; /* held until the process is spawned */
    int exits;                    /* readable when a child of the session has ended */
    pid_t pid;                    /* 0 unless spawned and not yet ended */
    int wait_status;
    uint64_t peak_rss_bytes;  /* once it has ended */
    bool lingers;             /* the job has been reported, and some of it runs on */
    int64_t spent_cpu_ns;     /* before the job began, by a runner that warmed up */
    int64_t lingering_cpu_ns; /* the job's CPU time, if that bounds what runs on, else 0 */
};

struct spawn_options {
    bool read_only;
    bool dies_first;        /* when a lasting sandbox runs out of memory */
    const int *failure_fd;  /* if not NULL, gets a byte if the command cannot be run */
    uint64_t stack_bytes;   /* 0 for the usual size */
    bool ends_with_machine; /* so nobody waits for its memory to be freed */
    const int *extra_fds;   /* these get the numbers from `first_extra_fd` on */
    size_t extra_fd_count;
    int first_extra_fd;
};

/* Makes all that does not depend on the command: with pipes, or a terminal if `window` is given.
 * SIGCHLD must be blocked. */
int process_open(struct process *process, unsigned hosted, const struct user *user,
                 const struct frame_window *window, struct error *error);

/* A command that cannot be run says so on its stderr, and exits with 126 or 127. */
int process_spawn(struct process *process, const struct job_command *command,
                  const struct user *user, const struct spawn_options *options,
                  struct error *error);

/* Replaces the stdin pipe, and returns the end to read, for the caller to pass on and close. */
int process_renew_stdin(struct process *process, const struct user *user);

/* Whether the process has ended, which sets `wait_status`. Call it when `exits` is readable. */
bool process_reap(struct process *process);

void process_kill(struct process *process);
void process_signal(const struct process *process, const struct frame_signal *signal);
void process_resize(const struct process *process, const struct frame_window *window);

/* Kills whatever is left, and frees everything. */
void process_close(struct process *process);
