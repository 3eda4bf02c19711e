/* The host's part in a job with `keep`: a call to the sandbox's kept interpreter. */
#pragma once

#include "mayfly/agent/task.h"

/* On a link that has only been greeted: waits until earlier calls have ended. */
int keep_await_turn(const struct task *task, struct link *link);

/* Adds to the message, if there is one, what became of the variables. */
void keep_explain(struct result *result);
