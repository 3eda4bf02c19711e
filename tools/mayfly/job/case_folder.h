/* The cases of "cases_from": NAME.in, with NAME.ans or NAME.out, in a folder of the host's. It is
 * beneath the root that the batch or service was given, and no link leads there. */
#pragma once

#include "mayfly/job/job.h"

/* The option --cases-root, of a `struct job` of defaults. */
extern const struct setting cases_root_settings[];

/* Fills in the job's cases, in the natural order of their names, and reads none. */
int case_folder_list(struct job *job, struct error *error);

/* One such case, as it is run. Starts as all zeros. */
struct loaded_case {
    struct blob files[2];
    struct bytes input, expected;
};

/* Large files are copied to the `room`, so that a change to them cannot disturb a mapping. */
int case_folder_load(struct loaded_case *loaded, const struct cases *cases,
                     const struct test_case *which, const struct blob_room *room,
                     struct error *error);

void loaded_case_free(struct loaded_case *loaded);
