/* The kept interpreter: a Python that outlives its calls. guest/runners/kept/ is the
 * other side. It has one group and one pair of output pipes for life. Each call brings its own
 * stdin and limits, and starts the figures from zero. */
#pragma once

#include "guest/init/process.h"
#include "guest/protocol/channel.h"
#include "vmm/base/io.h"

/* How long an interrupted call has to end. The host waits twice as long for a report. */
#define KEPT_GRACE_NS (2 * NS_PER_SECOND)

/* The first group starts as zeros. */
struct kept {
    struct process process; /* open while there is an interpreter */
    int socket;             /* readable once the call has ended */
    uid_t uid;
    gid_t gid;
    bool read_only;
    bool in_call;
    bool lost_unseen; /* it died with no call there to say so */

    /* Its context's, which outlive it. */
    int mailbox;
    int note_fd;
    int cell_fd;   /* what the latest call has displayed, or -1 */
    bool is_named; /* so its interpreters start in the folder of its first call */
};

/* What other sessions can read of a context. */
struct kept_note {
    pid_t pid; /* of the interpreter, or 0 */
    char folder[PATH_MAX];
};

/* Returns the file of an empty note. */
int kept_note_create(void);
struct kept_note kept_note_read(int fd);

/* Fails if the living interpreter cannot run a call like this. It is then left as it was. */
int kept_check(struct kept *kept, const struct user *user, const struct frame_start *start,
               struct error *error);

/* Opens the process if need be, and applies the call's limits. */
int kept_prepare(struct kept *kept, unsigned hosted, const struct user *user,
                 const struct frame_start *start, struct error *error);

/* The command is the name of a Python, then the words of the call. Its environment counts only
 * when an interpreter has to be started. */
int kept_call(struct kept *kept, const struct job_command *command, const struct user *user,
              struct error *error);

void kept_interrupt(const struct kept *kept);

/* When `socket` is readable: true if the call has ended, which sets the process's `wait_status`.
 * Otherwise the call ends only with the interpreter, and `socket` may have become -1. */
bool kept_take_answer(struct kept *kept);

/* Once the call has ended: sends what it has displayed, as CELL frames. */
int kept_send_cell(struct kept *kept, struct channel *channel);

/* Ends the interpreter on purpose, so that the next call starts one with no word of a loss. */
void kept_reset(struct kept *kept);

/* After a call, however it went. One that still runs is interrupted. A dead interpreter is cleared
 * away. */
void kept_settle(struct kept *kept);

/* Between calls: looks after the interpreter until `fd` is readable. */
void kept_idle(struct kept *kept, int fd);
