/* The terminal that an engine asks for with --console-socket. */
#pragma once

#include <jansson.h>

#include "vmm/base/error.h"

/* Sends a new terminal's master to the socket, and returns its other end. That end is raw, since
 * the guest has the terminal that edits lines. `size` is a "consoleSize", or NULL. */
int console_offer(const char *socket_path, const json_t *size, struct error *error);
