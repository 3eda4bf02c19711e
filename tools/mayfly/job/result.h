/* How a job ended. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "mayfly/common/texts.h"
#include "mayfly/job/file_list.h"
#include "mayfly/job/traffic.h"
#include "vmm/base/error.h"

#define EXIT_CODE_MAYFLY 125

/* `error` comes first, so that a result which nobody filled in is never a success. */
enum verdict {
    VERDICT_ERROR,
    VERDICT_OK,
    VERDICT_FAILED,
    VERDICT_SIGNALED,
    VERDICT_TIMEOUT,
    VERDICT_CPU_LIMIT,
    VERDICT_OUT_OF_MEMORY,
    VERDICT_OUTPUT_LIMIT,
    VERDICT_COMPILE_ERROR,
    VERDICT_WRONG_ANSWER,
    VERDICT_DENIED,
    VERDICT_CANCELLED,
    VERDICT_CRASHED,
    VERDICT_INVALID,
    VERDICT_COUNT,
};

/* Starts as all zeros. */
struct result {
    char job_id[33]; /* as in the audit log; empty if the job never came to job_run */
    enum verdict verdict;
    struct error message; /* the cause, for every verdict but `ok` and `failed`; not yet escaped */
    bool exited;          /* the job's first process ended by itself, with `exit_code` */
    int exit_code;
    int signal;        /* for `signaled` */
    int cancel_signal; /* for `cancelled`, if a signal to Mayfly was the cause */

    struct blob output[2]; /* stdout and stderr, if they were captured */
    bool truncated;
    struct file_list files; /* if they were captured */
    struct texts files_left_out;
    struct texts flags; /* the names of the policy's rules that flagged it */

    struct result *compile; /* the compiler's, if there was one; owned */
    struct result *cases;   /* one for each case that was run; owned */
    size_t case_count;
    char *name;         /* of a case; or NULL */
    char *return_value; /* of its function, as short JSON; or NULL */
    bool has_cases;     /* even if none was run */

    struct traffic *traffic; /* NULL unless the job was given a network; owned */

    int64_t wall_ns;
    int64_t cpu_ns;
    uint64_t peak_memory_bytes;
    uint64_t peak_rss_bytes; /* or 0, if it is not known */
    bool hit_pids;           /* limits that made a call of the job's fail, without ending it */
    bool hit_disk;
    bool kept; /* the job ran in the kept interpreter, so the next field applies */
    bool variables_survived;
    struct blob cell; /* as cell.h says, if it was asked for */

    uint32_t pid;      /* of a detached job, or 0 */
    int os_error;      /* the errno for which the sandbox refused a request, or 0 */
    const char *quota; /* a constant that names the one which refused it, or NULL */

    const char *isolation; /* these two are constants, or NULL if the job did not get that far */
    const char *start;
    struct error fallback_reason; /* empty unless the first sandbox lacked a call; not escaped */
    bool may_have_run; /* its last sandbox started it, or an earlier one let it act on the world */
    bool emulated;
    bool unaudited; /* it ran, but its end could not be written to the audit log */
};

const char *verdict_name(enum verdict verdict);

/* VERDICT_COUNT if there is none of that name. */
enum verdict verdict_find(const char *name);

/* Sets the verdict and its message, and returns a negative number. Functions that take a result
 * fail this way, so their callers need only pass the failure up. */
int result_fail(struct result *result, enum verdict verdict, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* For a call that was given &result->message: sets the verdict if `status` is negative, and returns
 * `status`. A lack of memory or descriptors is always an `error`. */
int result_blame(struct result *result, enum verdict verdict, int status);

/* Whether Mayfly or a sandbox failed so early that the job can safely be tried again. */
bool result_never_started(const struct result *result);

/* What `mayfly run` exits with. */
int result_exit_code(const struct result *result);

void result_free(struct result *result);
