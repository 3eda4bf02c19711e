/* Tells the host of the changes in a folder, with the permissions that the agent has at the moment.
 */
#pragma once

#include "guest/protocol/channel.h"

/* Sends STARTED, and then a FILE_EVENT for each change down to `depth` levels. Returns 0 once the
 * folder has gone, -ECONNRESET once the host has, and -EOVERFLOW if changes were lost. */
int file_watch_run(struct channel *channel, const char *path, unsigned depth);
