/* The files in /etc that a container engine supplies: hostname, hosts, resolv.conf and mtab. */
#pragma once

#include "guest/protocol/frames.h"

/* An image lacks these, or has them from the machine that built it. Its own lines in /etc/hosts
 * stay. A disk may be full or read-only, and a job can do without them, so this never fails. */
void name_files_provide(void);

/* The end of each line of /etc/hosts that lasts only as long as the sandbox's network. */
#define NAME_FILES_MARK " # mayfly --allow\n"

/* Puts `lines` first in /etc/hosts, in the place of all that are marked. */
int name_files_set_marked(const char *lines);
