/* Describes files to the host, with the permissions that the agent has at the moment. */
#pragma once

#include "guest/init/user.h"
#include "guest/protocol/channel.h"

/* Queues the FILE_INFO of `name` in a folder, under `path`. `user` is the one who asks. */
int file_info_send(struct channel *channel, int folder, const char *name, const char *path,
                   const struct user *user);

/* The same for what the folder at `path` holds, down to `depth` levels. An inner folder that cannot
 * be read counts as empty. */
int file_info_send_all(struct channel *channel, const char *path, unsigned depth,
                       const struct user *user);
