/* Where the outcome of one job goes, for the commands that run one: --out, --json and --result. */
#pragma once

#include "mayfly/command/command.h"
#include "mayfly/job/job_json.h"
#include "mayfly/run/run.h"

struct report {
    char *out_path;
    char *result_path;
    bool json;
    bool quiet;
    bool prints_pid;
    bool interactive;
    const struct job_label *label; /* of a JSON job, which has its own stdin; or NULL */
    int out_fd;
    int result_fd;
};

#define REPORT_EMPTY                  \
    {                                 \
        .out_fd = -1, .result_fd = -1 \
    }

extern const struct setting report_settings[];
extern const struct setting report_pid_settings[]; /* for `exec` */

/* Opens the folder and the file before the job, so that its work is not lost to a bad path. */
int report_open(struct report *report, struct error *error);

/* For when the options could not be read to their end: a caller that asked for JSON still gets it.
 */
void report_notice_json(struct report *report, char **arguments);

/* The front for a job whose streams are this process's own. */
struct job_front report_front(const struct report *report, const struct places *places,
                              const struct policy *policy, int cancel_fd);

/* Tells the user, and returns the exit code. */
int report_result(const struct report *report, const struct result *result);

void report_free(struct report *report);
