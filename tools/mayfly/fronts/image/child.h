/* A program that does a part of an image command's work, and gets SIGTERM if the command ends. */
#pragma once

#include <sys/types.h>

#include "mayfly/common/bytes.h"
#include "mayfly/warden/cgroup.h"

struct child_setup {
    const char *const *argv; /* the first is a path */
    int stdout_fd, stderr_fd;
    const struct warden_cgroup *cgroup; /* or NULL */
};

int child_start(const struct child_setup *setup, pid_t *pid, struct error *error);

/* Returns its wait status. */
int child_wait(pid_t pid, struct error *error);

/* A file in memory for a child to write to, and all that is in one. */
int child_output_open(struct error *error);
int child_output_read(int fd, struct bytes *to, struct error *error);
