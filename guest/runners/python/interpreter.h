/* Python's own main(), in steps, with room before the script is known to freeze a template. */
#pragma once

#include <stdbool.h>

#include "guest/runners/python/api.h"
#include "guest/runners/python/script.h"
#include "guest/runners/request.h"

struct interpreter {
    PyObject *support; /* the globals of support.py */
    PyObject *globals; /* of __main__ */
};

/* Starts Python as `python3 -c '' MODULE...` would, and imports the modules. Failures are printed.
 */
bool interpreter_start(struct interpreter *interpreter, int argc, char **argv);

/* Does ahead what scripts often need. See preimport.h for `unused_bytes`. */
bool interpreter_warm_up(struct interpreter *interpreter, uint64_t *unused_bytes);

/* Makes it look started for this script. False if only a fresh interpreter would do. */
bool interpreter_adopt(const struct interpreter *interpreter, const struct runner_request *request,
                       const struct script *script);

/* Runs and closes the script, shuts Python down, and returns the exit code. */
int interpreter_run(const struct interpreter *interpreter, const struct script *script);
