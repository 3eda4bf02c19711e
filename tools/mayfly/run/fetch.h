/* Brings back the files that a job names in `fetch`, from wherever in the sandbox they are. */
#pragma once

#include "mayfly/run/attempt.h"

/* Adds each of the absolute `paths` that is a readable file to the result's files, under that path.
 * It is the last use of the attempt's link. */
void fetch_files(const struct texts *paths, struct attempt *attempt, struct result *result);
