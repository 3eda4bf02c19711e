/* The front end's side of the vhost-user protocol, as far as starting a file server takes. */
#pragma once

#include "vmm/api/file_queue.h"

/* Tells the server on `socket` of the queue and its eventfds, and returns once it has taken them.
 */
int vhost_user_start(int socket, const struct file_link *link);
