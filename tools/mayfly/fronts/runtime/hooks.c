#include "mayfly/fronts/runtime/hooks.h"

#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "mayfly/fronts/runtime/oci_config.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

static int start_hook(const json_t *hook, int input, int output, pid_t *pid)
{
    const char *path = oci_text(hook, "path") ?: "";
    CLEANUP(texts_free) struct texts words = {0};
    CLEANUP(texts_free) struct texts env = {0};
    TRY(json_read_texts(json_object_get(hook, "args"), &words));
    TRY(json_read_texts(json_object_get(hook, "env"), &env));
    if (words.count == 0)
        TRY(texts_add(&words, path));
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
    /* As under runc, a hook with no variables of its own has the runtime's. */
    int status = -posix_spawn(pid, path, &actions, &attributes, words.items, env.items ?: environ);
    posix_spawn_file_actions_destroy(&actions);
    return status;
}

static int run_hook(const json_t *hook, const char *kind, const json_t *described,
                    struct error *error)
{
    const char *path = oci_text(hook, "path") ?: "";
    AUTO_CLOSE int input = memfd_create("state", MFD_CLOEXEC);
    AUTO_CLOSE int output = memfd_create("output", MFD_CLOEXEC);
    pid_t pid = 0;
    if (output < 0 || json_dumpfd(described, input, JSON_COMPACT) < 0 ||
        lseek(input, 0, SEEK_SET) < 0 || (errno = -start_hook(hook, input, output, &pid)))
        return fail_errno(error, "cannot run the %s hook %s", kind, path);

    json_int_t seconds = MIN(oci_number(hook, "timeout"), INT_MAX / 1000);
    AUTO_CLOSE int running = pidfd_open(pid, 0);
    bool is_late =
        seconds > 0 && poll(&(struct pollfd){running, POLLIN, 0}, 1, (int)seconds * 1000) == 0;
    if (is_late)
        kill(-pid, SIGKILL);
    int status = -1;
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    if (is_late)
        return fail(error, ETIMEDOUT, "the %s hook %s ran past its timeout of %ds", kind, path,
                    (int)seconds);
    CLEANUP(bytes_free) struct bytes said = {0};
    lseek(output, 0, SEEK_SET);
    bytes_read(&said, output, MIB);
    return status == 0 ? 0
                       : fail(error, EIO, "the %s hook %s failed: %s", kind, path,
                              said.size ? text_last_line(&said) : "it did not say why");
}

/* With a `runtime`, a failure goes to its log. */
static int run_all(const struct container_state *state, const char *kind,
                   const struct runtime *runtime, struct error *error)
{
    json_auto_t *described = state_describe(state);
    size_t i;
    json_t *hook;
    json_array_foreach (json_object_get(json_object_get(state->saved, "hooks"), kind), i, hook) {
        int status = run_hook(hook, kind, described, error);
        if (status < 0 && !runtime)
            return status;
        if (status < 0)
            runtime_log(runtime, "warning", error->text);
    }
    return 0;
}

int hooks_run(const struct container_state *state, const char *kind, struct error *error)
{
    return run_all(state, kind, NULL, error);
}

void hooks_notify(const struct container_state *state, const char *kind,
                  const struct runtime *runtime)
{
    run_all(state, kind, runtime, &(struct error){0});
}
