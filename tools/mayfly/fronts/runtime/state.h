/* The folder that each container has under --root. It lasts from `create` to `delete`. */
#pragma once

#include <jansson.h>
#include <sys/un.h>

#include "mayfly/fronts/runtime/runtime.h"

/* Starts as CONTAINER_STATE_NONE. */
struct container_state {
    const char *id; /* borrowed */
    int root, folder;
    /* Its "state" is the specification's. It also keeps what later commands need of `create`. */
    json_t *saved;
};

#define CONTAINER_STATE_NONE ((struct container_state){.root = -1, .folder = -1})

/* The folder of --root. The second creates it if need be, and returns it. */
int state_find_root(const struct runtime *runtime, struct path *path, struct error *error);
int state_open_root(const struct runtime *runtime, struct error *error);

/* Makes the folder, which stays locked as long as any process has `folder`. Returns a descriptor:
 * once no process has that, the container has stopped. */
int state_create(struct container_state *state, const struct runtime *runtime, const char *id,
                 struct error *error);

/* -ENOENT if there is no such container. */
int state_open(struct container_state *state, const struct runtime *runtime, const char *id,
               struct error *error);

/* The same for the command's one operand. Returns 1 if it has printed the help. */
int state_open_operand(struct container_state *state, const struct invocation *invocation,
                       const struct setting *settings, void *target, struct operands *operands,
                       struct error *error);

/* Writes `saved`, with a new status. */
int state_save(struct container_state *state, const char *status, struct error *error);

/* A status is "creating", "created", "running", "paused" or "stopped". */
bool state_is(const struct container_state *state, const char *status);

/* Fails unless it has that status. `deed` is as in "cannot start". */
int state_require(const struct container_state *state, const char *status, const char *deed,
                  struct error *error);

/* What `state` prints, and hooks read. */
json_t *state_describe(const struct container_state *state);

/* Returns a pidfd of the stand-in, or -ESRCH if the container has stopped. */
int state_open_stand_in(const struct container_state *state);

/* The owner notes that the VM has a network card, for the policy of later processes. */
int state_note_card(const struct container_state *state, struct error *error);
bool state_has_card(const struct container_state *state);

/* Where the container's owner listens. */
struct sockaddr_un state_socket(const struct container_state *state);

/* Waits until all of the container's processes have gone, and removes the folder. */
int state_remove(struct container_state *state, struct error *error);

void state_close(struct container_state *state);

/* By RFC 3339. */
struct state_time {
    char text[32];
};

struct state_time state_time_now(void);
