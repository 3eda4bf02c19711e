/* `doctor --self-test`: real jobs on microVMs, started through the `mayfly` command as a user's
 * are. So they use the user's state folder, pass the policy, and are in the audit log. */
#pragma once

#include "mayfly/common/findings.h"
#include "mayfly/common/places.h"

/* Adds a finding for each test, and says whether all passed. Once `cancel_fd` is readable it stops
 * the test that is running, and removes what it made. */
bool self_test_run(const struct places *places, const char *tenant, int cancel_fd,
                   struct findings *findings);
