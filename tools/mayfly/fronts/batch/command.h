/* mayfly batch */
#pragma once

#include "mayfly/command/command.h"

extern const struct command batch_command;
