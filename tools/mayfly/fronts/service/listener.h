/* The sockets that the service listens on. Each function returns one. */
#pragma once

#include "mayfly/common/places.h"

/* For this user alone. It replaces a socket that nobody listens on, and nothing else. It changes
 * the umask for a moment, so call it before starting threads. */
int listener_open_unix(const char *path, struct error *error);

/* `address` is HOST:PORT, [IPV6]:PORT or a bare port on loopback. `bound` gets the same in numbers,
 * with the port that was chosen for 0. */
int listener_open_tcp(const char *address, struct path *bound, struct error *error);
