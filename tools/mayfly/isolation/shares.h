/* A microVM's shared folders: the server for them, and mounting them in the guest. */
#pragma once

#include "mayfly/isolation/isolation.h"
#include "vmm/api/file_queue.h"

/* Starts as all zeros. */
struct shares {
    bool is_open;
    pid_t server; /* or 0 */
    int socket;   /* its end ends the server */
};

/* Fills `link` for a monitor, and the caller closes that. A template mounts nothing, and so gets no
 * server. */
int shares_open(struct shares *shares, const struct sandbox_spec *spec, bool for_template,
                struct file_link *link, struct error *error);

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
