/* The contexts of a lasting sandbox: its kept interpreters, by name. The first cell that names one
 * makes it. The rules of lasting.h hold. */
#pragma once

#include <jansson.h>

#include "guest/protocol/lasting.h"
#include "mayfly/run/front.h"

/* Appends an object with the "name" and first "workdir" of each, oldest first. */
int contexts_list(const struct job *job, const struct job_front *front, json_t *array,
                  struct result *result);

/* CONTEXT_RESTART or CONTEXT_REMOVE. An unknown name leaves an `os_error` of ENOENT. */
int context_end(const struct job *job, const char *name, enum context_action action,
                const struct job_front *front, struct result *result);
