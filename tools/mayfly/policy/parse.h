/* From the text of one policy file to what it says. */
#pragma once

#include "mayfly/config/schema.h"
#include "mayfly/policy/policy.h"

/* `file` has its path set. Anything that would not be enforced is a mistake. */
int policy_parse(struct policy_file *file, const struct bytes *text, struct error *error);

/* Reads "rules" into a struct policy_file. */
member_reader policy_read_rules;

void policy_file_free(struct policy_file *file);

/* For uint64_t fields. */
setter set_policy_count;  /* from 1 */
setter set_policy_size;   /* from 1 */
setter set_policy_memory; /* a size that would be too small for a sandbox is a mistake */
