/* Compiles a job's source in a sandbox of its own, so that the compiler has limits of its own and
 * the program can then start in any number of clean ones. */
#pragma once

#include "mayfly/plan/plan.h"

/* Leaves the compiler's result in `result->compile`, and its product in `built`, ready to copy in.
 * `spec` is that of the job's own sandbox. If this fails, so has the job: the compiler's words then
 * go to `streams`. */
int compile_run(const struct job *job, const struct plan *plan, const struct sandbox_spec *spec,
                struct streams *streams, struct file_list *built, struct result *result);
