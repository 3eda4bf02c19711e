/* Calling the runner's own Python from C. */
#pragma once

#include <stdbool.h>

#include "guest/runners/python/api.h"

/* Once, before any code that could replace the functions of `sys`. */
void calls_prepare(void);

/* Each of these three consumes the result of a call. This one leaves its exception set. */
bool succeeded(PyObject *result);

bool succeeded_or_printed(PyObject *result);

/* An exception counts as false. */
bool is_true(PyObject *result);

/* Gives the source's globals, which are in no module, or prints its exception. */
PyObject *run_in_new_namespace(const char *source);

/* Whether the script has a tracer or profiler on, which would see a call into our Python. */
bool is_traced(void);
