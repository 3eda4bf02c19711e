#include "mayfly/fronts/runtime/state.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "mayfly/common/files.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define STATE_FORMAT_VERSION 1
#define STATE_FILE "state.json"
#define DRAFT_FILE "state.json.partial"
#define ALIVE_FILE "alive"
#define CARD_FILE "card"
#define ID_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+-."

/* Rootless podman makes its runtime root, but only in a user namespace. */
static bool is_hosts_root(void)
{
    char map[64];
    return geteuid() == 0 && read_small_file(AT_FDCWD, "/proc/self/uid_map", map, sizeof map) > 0 &&
           strstr(map, " 4294967295");
}

int state_find_root(const struct runtime *runtime, struct path *path, struct error *error)
{
    const char *own = is_hosts_root() ? NULL : getenv("XDG_RUNTIME_DIR");
    return runtime->root ? path_format(path, error, "%s", runtime->root)
                         : path_format(path, error, "%s/" RUNTIME_NAME, own ?: "/run");
}

int state_open_root(const struct runtime *runtime, struct error *error)
{
    struct path path;
    TRY(state_find_root(runtime, &path, error));
    int root = folder_open_or_make(path.text, 0700);
    if (root < 0)
        return fail(error, -root, "cannot use %s: %s; give another as --root", path.text,
                    strerror(-root));
    return root;
}

static int open_root(struct container_state *state, const struct runtime *runtime, const char *id,
                     struct error *error)
{
    if (!id[0] || id[0] == '.' || id[strspn(id, ID_CHARACTERS)] || strlen(id) > NAME_MAX)
        return fail(
            error, EINVAL,
            "'%s' is no container's id: use up to %d letters, digits and _+-. with no dot first",
            id, NAME_MAX);
    state->id = id;
    return state->root = state_open_root(runtime, error);
}

int state_create(struct container_state *state, const struct runtime *runtime, const char *id,
                 struct error *error)
{
    TRY(open_root(state, runtime, id, error));
    if (mkdirat(state->root, id, 0700) < 0)
        return errno == EEXIST
                   ? fail(error, EEXIST, "the container %s exists already", id)
                   : fail_errno(error, "cannot make the folder of the container %s", id);
    state->folder = openat(state->root, id, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int alive = openat(state->folder, ALIVE_FILE, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    if (alive < 0 || flock(state->folder, LOCK_EX) < 0 || flock(alive, LOCK_EX) < 0)
        return fail_errno(error, "cannot lock the folder of the container %s", id);
    return take_fd(&alive);
}

int state_open(struct container_state *state, const struct runtime *runtime, const char *id,
               struct error *error)
{
    TRY(open_root(state, runtime, id, error));
    state->folder = openat(state->root, id, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* Engines look for the first words. */
    if (state->folder < 0)
        return errno == ENOENT ? fail(error, ENOENT, "container does not exist: %s", id)
                               : fail_errno(error, "cannot open the container %s", id);
    /* A `create` that was killed may have written none. Such a container can still be deleted. */
    AUTO_CLOSE int file = openat(state->folder, STATE_FILE, O_RDONLY | O_CLOEXEC);
    FILE *text = file < 0 ? NULL : fdopen(take_fd(&file), "r");
    if (text) {
        state->saved = json_loadf(text, 0, NULL);
        fclose(text);
    }
    if (json_integer_value(json_object_get(state->saved, "version")) > STATE_FORMAT_VERSION)
        return fail(error, ENOTSUP, "the container %s is from a later release: upgrade Mayfly", id);
    return 0;
}

int state_open_operand(struct container_state *state, const struct invocation *invocation,
                       const struct setting *settings, void *target, struct operands *operands,
                       struct error *error)
{
    const struct option_group groups[] = {{settings, target}, {0}};
    return runtime_read(invocation, groups, operands, 1, 1, error)
               ?: state_open(state, runtime_of(invocation), operands->words.items[0], error);
}

static json_t *public_part(const struct container_state *state)
{
    return json_object_get(state->saved, "state");
}

int state_save(struct container_state *state, const char *status, struct error *error)
{
    json_object_set_new(state->saved, "version", json_integer(STATE_FORMAT_VERSION));
    json_object_set_new(public_part(state), "status", json_string(status));
    AUTO_FREE char *text = json_dumps(state->saved, JSON_COMPACT);
    AUTO_CLOSE int file =
        openat(state->folder, DRAFT_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (!text || file < 0 || write_all(file, text, strlen(text)) < 0 ||
        renameat(state->folder, DRAFT_FILE, state->folder, STATE_FILE) < 0)
        return fail_errno(error, "cannot write the state of the container %s", state->id);
    return 0;
}

static bool is_alive(const struct container_state *state)
{
    AUTO_CLOSE int alive = openat(state->folder, ALIVE_FILE, O_RDONLY | O_CLOEXEC);
    return alive >= 0 && flock(alive, LOCK_SH | LOCK_NB) < 0;
}

static const char *state_status(const struct container_state *state)
{
    if (!is_alive(state))
        return "stopped";
    return json_string_value(json_object_get(public_part(state), "status")) ?: "creating";
}

bool state_is(const struct container_state *state, const char *status)
{
    return strcmp(state_status(state), status) == 0;
}

int state_require(const struct container_state *state, const char *status, const char *deed,
                  struct error *error)
{
    if (state_is(state, status))
        return 0;
    return fail(error, EINVAL, "cannot %s the container %s, which is %s", deed, state->id,
                state_status(state));
}

json_t *state_describe(const struct container_state *state)
{
    const char *status = state_status(state);
    json_t *described =
        json_pack("{s:s, s:s, s:s}", "ociVersion", OCI_VERSION, "id", state->id, "status", status);
    if (strcmp(status, "stopped") == 0)
        json_object_set_new(described, "pid", json_integer(0));
    json_object_update_missing(described, public_part(state));
    return described;
}

int state_open_stand_in(const struct container_state *state)
{
    json_int_t pid = json_integer_value(json_object_get(public_part(state), "pid"));
    AUTO_CLOSE int fd = pidfd_open((pid_t)pid, 0);
    /* In this order, the pid cannot have been another process's. */
    return fd >= 0 && is_alive(state) ? take_fd(&fd) : -ESRCH;
}

int state_note_card(const struct container_state *state, struct error *error)
{
    if (mknodat(state->folder, CARD_FILE, S_IFREG | 0600, 0) < 0)
        return fail_errno(error, "cannot write the state of the container %s", state->id);
    return 0;
}

bool state_has_card(const struct container_state *state)
{
    return faccessat(state->folder, CARD_FILE, F_OK, 0) == 0;
}

struct sockaddr_un state_socket(const struct container_state *state)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/socket", state->folder);
    return address;
}

int state_remove(struct container_state *state, struct error *error)
{
    /* The creator's own descriptor has the lock, and so would not wait. */
    AUTO_CLOSE int fresh = openat(state->folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    close_fd(&state->folder);
    struct stat status;
    /* Another `delete` may have come first, and the id may be a new container's by now. */
    if (fresh < 0 || flock(fresh, LOCK_EX) < 0 || fstat(fresh, &status) < 0 || status.st_nlink == 0)
        return 0;
    errno = -remove_all(state->root, state->id);
    return errno ? fail_errno(error, "cannot remove the container %s", state->id) : 0;
}

void state_close(struct container_state *state)
{
    close_fd(&state->root);
    close_fd(&state->folder);
    json_decref(TAKE(state->saved));
}

struct state_time state_time_now(void)
{
    struct state_time now;
    strftime(now.text, sizeof now.text, "%FT%TZ", gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    return now;
}
