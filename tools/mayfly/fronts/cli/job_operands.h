/* What follows the options of a command that takes a job: FILE [ARG...] or -- COMMAND [ARG...]. */
#pragma once

#include "mayfly/command/options.h"
#include "mayfly/job/job.h"

/* Removes the first operand and returns it, to be freed. NULL if none comes before "--". */
char *operands_take_first(struct operands *operands);

/* The operand that names a source file, or NULL. */
const char *job_source_operand(const struct job *job, const struct operands *operands);

int job_take_operands(struct job *job, const struct operands *operands, struct error *error);
