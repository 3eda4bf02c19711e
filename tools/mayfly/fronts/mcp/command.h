/* mayfly mcp */
#pragma once

#include "mayfly/command/command.h"

extern const struct command mcp_command;
