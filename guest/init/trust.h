/* Makes programs in the sandbox trust the authority that the host's proxy signs with. */
#pragma once

#include "guest/protocol/channel.h"
#include "vmm/base/error.h"

/* Takes a FRAME_AUTHORITY, and writes the files that frames.h names for it. */
int trust_install(const struct frame *frame, struct error *error);
