/* A microVM's shared folders: the server for them, and mounting them in the guest. */
#pragma once

#include "mayfly/isolation/isolation.h"
#include "vmm/api/file_queue.h"

/* Starts as all zeros. */
struct shares {
    bool is_open;
    pid_t server; /* or 0 */
    int socket;   /* its end ends the server */
    int far_end;  /* until the server has it */
};

/* Fills `link` for a monitor, and the caller closes that. */
int shares_open(struct shares *shares, struct file_link *link, struct error *error);

/* Starts the server in the monitor's `cgroup`, unless that is empty, so that the guest cannot make
 * it grow without bound. A template mounts nothing, and needs none. */
int shares_serve(struct shares *shares, const struct sandbox_spec *spec,
                 const struct file_link *link, const char *cgroup, struct error *error);

#define FILE_LINK_NONE     \
    {                      \
        {                  \
            -1, -1, -1, -1 \
        }                  \
    }
void file_link_close(struct file_link *link);

/* For a sandbox that has started. */
int shares_mount(struct sandbox *sandbox, const struct sandbox_spec *spec, struct result *result);

/* Fails with its reason if the server has ended. */
int shares_check(const struct shares *shares, struct result *result);

/* The server can change nothing once this has returned. */
void shares_close(struct shares *shares);
