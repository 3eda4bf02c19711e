/* mayfly report */
#pragma once

#include "mayfly/command/command.h"

extern const struct command report_command;
