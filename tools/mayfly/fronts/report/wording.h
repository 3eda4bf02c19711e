/* The words that the forms of a report share. All are escaped for a terminal. */
#pragma once

#include "mayfly/common/text.h"
#include "mayfly/fronts/report/summary.h"

/* Adds a sentence for each thing that the figures leave out or assume. */
int wording_warnings(const struct report_summary *summary, struct texts *warnings);

/* Such as "164 groups by meta.task_id, each of 10 samples". */
struct escaped_text wording_groups(const struct report_summary *summary);

/* Such as "0.2500", or "unknown". */
struct escaped_text wording_pass_at(const struct pass_at *pass);

/* Such as "a1 (line 7, case 2)". `case_id` is escaped already, and may be empty. */
struct escaped_text wording_job(const struct job_mention *job, const char *case_id);
