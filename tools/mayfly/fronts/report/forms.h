/* The three forms of a report. The caller checks the stream for failures. */
#pragma once

#include <stdio.h>

#include "mayfly/fronts/report/summary.h"

/* For a terminal, with only the most frequent kinds of failure. */
void summary_print_text(const struct report_summary *summary, FILE *to);

/* One object on one line. Fails only for want of memory. */
int summary_print_json(const struct report_summary *summary, FILE *to);

/* One page, which has no script and loads nothing. */
void summary_print_page(const struct report_summary *summary, FILE *to);
