/* Replies with a sandbox's files, for Mayfly's routes and E2B's. They fail through the request. */
#pragma once

#include "mayfly/fronts/service/feed.h"
#include "mayfly/run/files.h"

/* The file's bytes, as the client takes them. `user` is as for sandbox_call_act_as. */
int reply_file(struct request *request, const char *path, const char *user);

/* Carries the request out, and replies with an object whose `key` has what `describe` makes of the
 * file. For FILE_LIST, that is an array. */
int reply_file_call(struct sandbox_call *call, struct file_request request, const char *key,
                    json_t *(*describe)(const struct file_info *info));
