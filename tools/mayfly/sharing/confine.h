/* What virtiofsd is given, and what it is kept from. */
#pragma once

#include "mayfly/sharing/folders.h"

/* Covered by the shared folders. Any folder that every host has would do. */
#define SHARE_ROOT "/tmp"

/* Takes new namespaces, in which the caller's ids are the job's and no other has a name. The next
 * child is the first process of the new PID namespace. */
int confine_enter(const struct shared_folders *folders, struct error *error);

/* For that child: mounts the folders beneath SHARE_ROOT, and readies it for the exec. */
int confine_prepare(const struct shared_folders *folders, struct error *error);
