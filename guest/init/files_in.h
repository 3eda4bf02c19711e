/* Puts the host's files in place. They belong to the job's user, and may go anywhere unless they
 * have ENTRY_AS_USER. */
#pragma once

#include "guest/init/user.h"
#include "guest/protocol/channel.h"

/* Creates one entry, reading its DATA from the channel. A file or link that is there is replaced,
 * as the entry's flags say, and a folder that is there keeps its owner and mode. `time` may be
 * NULL. */
int files_in_receive(struct channel *channel, const struct frame_entry *entry,
                     const struct frame_time *time, const char *path, const struct user *owner,
                     struct error *error);

/* Creates whatever is missing of an absolute path. */
int files_in_make_folder(const char *path, const struct user *owner, struct error *error);

/* Creates /job and /job/out, or hands them over. Root does not take them from another user. */
int files_in_claim_job_folders(const struct user *owner, struct error *error);
