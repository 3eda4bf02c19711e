/* The requests about what lasts in a sandbox between its jobs. The rules of frames.h hold.
 *
 *   request     the agent's reply
 *   PROCESSES   a PROCESS for each detached job that it remembers, oldest first, then DONE
 *   FOLLOW      PROCESS, output and SKIPPED, EXIT if the process has ended, then DONE. It is the
 *               stream's last request
 *   CONTROL     DONE, once the process has the signal, the size or all the input
 *   FILE        as `enum file_action` says
 *   CONTEXTS    a CONTEXT for each if they are listed, then DONE
 *
 * A refusal is a FAILURE with the errno of its cause. For a pid that is unknown that is ESRCH, and
 * for a process that has ended ECHILD. */
#pragma once

#include <stdbool.h>

#include "guest/protocol/frames.h"

/* How much of each output stream is kept. */
#define PROCESS_TAIL_BYTES ((size_t)256 * 1024)
#define PROCESS_MAX_TEXT 8192 /* of its folder and arguments; the rest is cut off */
#define MAX_RUNNING_PROCESSES 256
#define MAX_ENDED_PROCESSES 64

enum process_flag {
    PROCESS_ON_TERMINAL = 1 << 0,
    PROCESS_STDIN_OPEN = 1 << 1,
    PROCESS_ENDED = 1 << 2,
};

struct frame_process {
    uint32_t pid;
    uint32_t flags;
    int64_t started_ns;     /* since 1970 */
    uint64_t written[2];    /* to stdout and to stderr, in all */
    struct frame_exit exit; /* once it has ended */
};

enum follow_flag {
    FOLLOW_TO_END = 1 << 0,    /* or else only what has been written so far */
    FOLLOW_FROM_NOW = 1 << 1,  /* in place of the offsets */
    FOLLOW_NO_OUTPUT = 1 << 2, /* only the end */
};

/* A process waits for its followers as for the reader of a pipe, until one has stalled for long. */
struct frame_follow {
    uint32_t pid;
    uint32_t flags;
    uint64_t offsets[2];
};

/* Output that is no longer kept. */
struct frame_skipped {
    uint32_t is_stderr;
    uint32_t reserved;
    uint64_t bytes;
};

enum process_action {
    PROCESS_SIGNAL = 1, /* to its process group. SIGKILL ends all that it has started */
    PROCESS_RESIZE = 2,
    PROCESS_WRITE = 3,
    PROCESS_CLOSE_STDIN = 4, /* on a terminal, this types Ctrl-D */
    PROCESS_FEED = 5,        /* as WRITE, for the job's own input, which the rules have seen */
};

static inline bool process_action_has_input(uint32_t action)
{
    return action == PROCESS_WRITE || action == PROCESS_FEED;
}

struct frame_control {
    uint32_t pid;
    uint32_t action;
    uint32_t signal;
    struct frame_window window;
};

/* The first three have the user's permissions. The others have them with ENTRY_AS_USER. */
enum file_action {
    FILE_STAT = 1,   /* FILE_INFO, DONE */
    FILE_LIST = 2,   /* a FILE_INFO for each entry, by name and before what it holds, then DONE */
    FILE_WATCH = 3,  /* STARTED, a FILE_EVENT for each change, and DONE once the folder has gone */
    FILE_MAKE = 4,   /* a folder and those above it: FILE_INFO, DONE */
    FILE_MOVE = 5,   /* FILE_INFO of the new path, DONE */
    FILE_REMOVE = 6, /* with all that it holds: DONE */
};

#define FILE_MAX_DEPTH 64

struct frame_file {
    uint32_t action;
    uint32_t mode;  /* as an entry's, with its flags */
    uint32_t depth; /* the levels to list or watch, from 1 */
};

/* Its texts are the path, the names of the owner and the group, and where a link leads. */
struct frame_file_info {
    uint32_t mode;        /* with the type */
    uint32_t target_mode; /* the same of what a link leads to, or 0 */
    uint32_t uid;
    uint32_t gid;
    uint64_t size;
    int64_t modified_ns;
};

enum file_change {
    CHANGE_CREATE = 1, /* also for the new name of what was moved */
    CHANGE_WRITE = 2,
    CHANGE_REMOVE = 3,
    CHANGE_RENAME = 4, /* for the old name */
    CHANGE_CHMOD = 5,
    CHANGE_LAST = CHANGE_CHMOD,
};

struct frame_file_event {
    uint32_t change;
};

#define DEFAULT_CONTEXT "default"
#define CONTEXT_MAX_NAME 64
#define MAX_CONTEXTS 32

enum context_action {
    CONTEXTS_LIST = 1,
    CONTEXT_RESTART = 2, /* ends its interpreter, even in a call */
    CONTEXT_REMOVE = 3,
};

struct frame_contexts {
    uint32_t action;
};

/* What a cell has made, apart from its streams, is a run of these, each followed by `size` bytes.
 * The interpreter writes them, and tools/mayfly/job/cell.h gives their meaning. */
struct cell_part {
    char name[12]; /* padded with NUL */
    uint32_t size;
};

_Static_assert(sizeof(struct frame_process) == 72, "no padding");
_Static_assert(sizeof(struct frame_follow) == 24, "no padding");
_Static_assert(sizeof(struct frame_control) == 16, "no padding");
_Static_assert(sizeof(struct frame_file_info) == 32, "no padding");
