/* Standard modules that are imported in the template, out of the script's sight. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Imports them, and from then on hands each over when it is imported. `*unused_bytes` always says
 * how much memory is held by those that are left. */
bool preimport_modules(uint64_t *unused_bytes);
