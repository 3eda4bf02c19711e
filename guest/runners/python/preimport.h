/* Standard modules that are imported in the template, out of the script's sight. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Imports them, and from then on hands each over when it is imported, which takes its size off
 * `*unused_bytes`. */
bool preimport_modules(uint64_t *unused_bytes);

/* Lets go of every module, so that Python's shutdown frees them in the usual order. */
void preimport_release(void);
