/* Sends files to the host: only what the user can read, and through no link in a folder. The last
 * frames may be left in the channel's queue. */
#pragma once

#include "guest/init/inventory.h"
#include "guest/init/user.h"
#include "guest/protocol/channel.h"

/* What the host has asked for. */
struct files_wanted {
    struct frame_fetch limits;
    bool with_times;
    bool follows_path; /* if that itself is a link */
};

/* Notes what /job/out holds now. */
int files_out_take_stock(struct inventory *inventory, const struct user *user, struct error *error);

/* Sends what /job/out holds and `known` does not, which is nothing if the job has removed or
 * replaced it. */
int files_out_send_results(struct channel *channel, const struct files_wanted *wanted,
                           const struct inventory *known, const struct user *user,
                           struct error *error);

/* Sends the file or tree at an absolute path. */
int files_out_send_path(struct channel *channel, const char *path,
                        const struct files_wanted *wanted, const struct user *user,
                        struct error *error);
