/* A job's checker or interactor. Each of its runs has a sandbox of its own, with no network and no
 * mounts, at the job's level. */
#pragma once

#include "mayfly/run/admission.h"
#include "mayfly/run/attempt.h"

/* Starts as all zeros, which is none. */
struct judge {
    const char *noun; /* "checker" or "interactor" */
    enum judge_protocol protocol;
    struct job job; /* borrows from the job's */
    struct admission admission;
    struct sandbox_spec spec;
    struct file_list built;
};

/* Admits the program, and compiles it unless that has been done. `of` is the job's own admission,
 * and `pattern` its attempt, whose stderr gets a failed compiler's messages. Does nothing if there
 * is no such program. */
int judge_open(struct judge *judge, const char *noun, const struct judge_program *program,
               const struct admission *of, const struct job_front *front,
               const struct attempt *pattern, struct result *result);

/* One run. The caller sets the first group, which is borrowed, and leaves the rest as zeros. */
struct judging {
    const struct judge *judge;
    const struct bytes *input, *answer;
    struct blob *output;                /* the solution's, for a checker */
    struct stream_ends ends;            /* an interactor's input and output; else only the room */
    const struct task_control *control; /* these three are an interactor's too */
    int cancel_fd;
    int64_t timeout_ns;

    struct result result;
    struct file_list report; /* the file that its protocol lets it write, if it did */
};

void judging_run(struct judging *judging);

/* Leaves `outcome` alone if the judge has accepted. A judge that has failed makes it `invalid`. */
void judging_decide(const struct judging *judging, struct result *outcome);

void judging_close(struct judging *judging);
void judge_close(struct judge *judge);
