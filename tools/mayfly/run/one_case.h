/* Runs one of a job's cases, and judges it. */
#pragma once

#include "mayfly/run/judge.h"

/* What all of a job's cases share. It borrows all. */
struct case_setting {
    const struct job *job;
    const struct attempt *pattern;
    const struct judge *checker, *interactor; /* or NULL */
};

void one_case_run(const struct case_setting *setting, const struct test_case *test_case,
                  struct result *outcome);
