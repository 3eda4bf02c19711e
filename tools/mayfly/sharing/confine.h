/* What virtiofsd is given, and what it is kept from. */
#pragma once

#include "mayfly/sharing/config.h"

/* Covered by what is shared. A host with KVM has this folder, and virtiofsd is not in it. */
#define SHARE_ROOT "/dev"

/* Joins the cgroup, and takes new namespaces. The next child is the first process of the new PID
 * namespace. For --mount, the caller's ids are the job's there, and no other has a name. A
 * container's files keep their owners, so its server keeps the caller's user namespace. */
int confine_enter(const struct file_server_config *config, struct error *error);

/* For that child: mounts the folders, or the container's `view`, at SHARE_ROOT, and readies it for
 * the exec. */
int confine_prepare(const struct file_server_config *config, int view, struct error *error);
