/* The files in /etc that a container engine supplies: hostname, hosts, resolv.conf and mtab. */
#pragma once

/* An image lacks these, or has them from the machine that built it. Its own lines in /etc/hosts
 * stay. A disk may be full or read-only, and a job can do without them, so this never fails. */
void name_files_provide(void);

/* Makes resolv.conf and nsswitch.conf lead every resolver to the name server at `address`. */
int name_files_use_server(const char *address);
