/* `mayfly --emulate`: the same command, run again inside the rig. */
#pragma once

#include "mayfly/command/command.h"
#include "mayfly/common/texts.h"

/* Whether it was asked for, and KVM is unusable for this user, for whatever reason. */
bool emulate_is_needed(const struct invocation *invocation);

/* Whether this process is the one inside the rig. */
bool emulate_is_active(const struct invocation *invocation);

/* Adds the folder that holds `file`, if that is not NULL, to those that the rig may write. */
int emulate_allow_file(struct texts *writable, const char *file, struct error *error);

/* Becomes the rig, and so returns only if that fails. */
int emulate_enter(const struct invocation *invocation, const struct texts *writable,
                  struct error *error);
