/* A small program that starts a job's Python or JavaScript source, where the host must learn more
 * than its exit code. It removes itself first, so the source cannot simply look up what it knows.
 *
 * Its settings:
 *   role        "test", "pytest", "function", "judge", or "" for none of those
 *   mark        the file that it creates once the test has passed, or that gets a function's value.
 *               The arguments are at that path with ARGUMENTS_SUFFIX
 *   hook        the global function through which JavaScript's last line reports
 *   function    the name to call
 *   as_module   whether Python's __name__ is the file's
 *   crash_code  the exit code for an uncaught exception */
#pragma once

#include "mayfly/plan/source.h"

#define ARGUMENTS_SUFFIX ".args"

/* No protocol of a judge's gives this code to a verdict, as testlib does with 1. */
#define JUDGE_CRASH_CODE 3

/* Sets source->harness, if the job needs one. `hook` is an identifier. */
int harness_prepare(struct source *source, const struct job *job, const char *hook,
                    struct error *error);
