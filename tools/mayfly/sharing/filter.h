/* Keeps whoever writes to shared folders from leaving a set-id bit or a device there. */
#pragma once

#include "vmm/base/error.h"

enum share_writer {
    WRITER_SANDBOX,
    WRITER_VIRTIOFSD,
};

/* For the calling process, and all that it starts. */
int share_filter_load(enum share_writer writer, struct error *error);

/* Returns a file that holds the sandbox's, for bubblewrap to load. An exec keeps it open. */
int share_filter_open(struct error *error);
