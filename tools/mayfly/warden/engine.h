/* The programs that turn a stage into a sandbox, with the agent as its PID 1. */
#pragma once

#include "mayfly/common/texts.h"
#include "mayfly/sharing/folders.h"
#include "mayfly/warden/cgroup.h"

struct engine_setting {
    const struct warden_config *config;
    const struct warden_cgroup *cgroup;
    bool all_ids;
    int call_log; /* a pipe for gVisor's reports of unsupported calls */
    const struct shared_folders *folders;
};

/* These finish the stage, and add the engine's arguments to `argv`. */
int bubblewrap_prepare(const struct engine_setting *setting, struct texts *argv,
                       struct error *error);
int runsc_prepare(const struct engine_setting *setting, struct texts *argv, struct error *error);

/* Adds the words of a formatted text, which are parted by spaces. */
int engine_add_words(struct texts *argv, struct error *error, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
