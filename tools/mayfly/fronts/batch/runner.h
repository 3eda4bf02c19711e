/* With `--runner SOCKET`, a batch runs no job itself. It reads, retries, writes and resumes as
 * ever, and another program has each job run, by a `mayfly batch --bare-messages -` somewhere else
 * with the same options. That batch's policy applies. The option is for `python -m mayfly.ray`, and
 * so has no help.
 *
 * Each try of a job is a connection to the Unix socket. It carries a line such as
 *     {"version": 1, "tenant": "acme", "dedicated": false, "size": 27}
 * and `size` bytes of the job's text, and is then shut down for writing. The answer is one line,
 * the job's result. */
#pragma once

#include "mayfly/fronts/batch/scheduler.h"
#include "mayfly/job/job.h"
#include "mayfly/job/result_json.h"

#define RUNNER_VERSION 1

/* Fills in only the verdict and message of `result`, and puts the rest in `answer`. If there is no
 * answer, the batch has been stopped and the verdict is `cancelled`. */
void runner_ask(const char *socket_path, struct batch_task *task, const struct job *job,
                struct bytes *answer, struct result *result);

/* Writes the result's line: `answer`, with this label and message in place of the other batch's. */
int runner_relabel(const struct bytes *answer, const struct result_label *label,
                   const struct error *message, struct sink sink);
