/* What `mayfly cp` shares with `mayfly fs`. */
#pragma once

#include "mayfly/fronts/cli/lasting.h"
#include "mayfly/run/one_file.h"

/* Writes all of stdin to a file of the call's sandbox. */
int cp_stdin(struct call *call, const char *path, struct file_mode mode);
