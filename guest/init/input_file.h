/* A job's stdin as a regular file with no name, which it can measure, seek in and map. */
#pragma once

#include "guest/protocol/channel.h"
#include "vmm/base/error.h"

/* Takes the DATA that follows an INPUT frame, and returns the file. */
int input_file_receive(struct channel *channel, const struct frame *frame, struct error *error);
