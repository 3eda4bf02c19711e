/* A sandbox's folder as a tar archive, whose paths are relative to that folder. */
#pragma once

#include "mayfly/fronts/service/sandbox_call.h"

/* Replies with its files and folders, as the client takes them. Links and the like are left out. */
int tar_reply(struct request *request, const char *path, const char *user);

/* Writes the files, folders and links of the request's body beneath `path`. */
int tar_put(struct sandbox_call *call, const char *path);
