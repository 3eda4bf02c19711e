#include "mayfly/common/program.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

#include "mayfly/common/text.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

static bool find_in(const char *folders, const char *name, struct path *path)
{
    struct error unused;
    while (folders && *folders) {
        int length = (int)strcspn(folders, ":");
        if (folders[0] == '/' &&
            path_format(path, &unused, "%.*s/%s", length, folders, name) == 0 &&
            access(path->text, X_OK) == 0)
            return true;
        folders += length + (folders[length] == ':');
    }
    return false;
}

int program_find(const char *name, const char *package, struct path *path, struct error *error)
{
    if (find_in(getenv("PATH") ?: "/usr/bin:/bin", name, path) ||
        find_in("/usr/sbin:/sbin", name, path))
        return 0;
    if (access("/usr/bin/apt", X_OK) < 0)
        return fail(error, ENOENT,
                    "%s is missing, and does not come with Mayfly: install this host's package of "
                    "it, which Debian calls %s",
                    name, package);
    return fail(error, ENOENT, "%s is missing: install it with `sudo apt install %s`", name,
                package);
}

/* The program gets none of our blocked or ignored signals. */
static int spawn(const char *path, const char *const *argv, char *const *variables,
                 const posix_spawn_file_actions_t *actions, short flags, pid_t *pid)
{
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | flags);
    int code = posix_spawn(pid, path, actions, &attributes, (char *const *)argv, variables);
    posix_spawnattr_destroy(&attributes);
    return -code;
}

int program_start(const char *const *argv, int output_fd, int passed_fd, pid_t *pid)
{
    CLEANUP(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    TRY(-posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0));
    TRY(-posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO));
    TRY(-posix_spawn_file_actions_adddup2(&actions, output_fd, STDERR_FILENO));
    if (passed_fd >= 0)
        TRY(-posix_spawn_file_actions_adddup2(&actions, passed_fd, 3));
    return spawn(argv[0], argv, environ, &actions, 0, pid);
}

int program_start_on_socket(const char *path, int socket, unsigned flags, pid_t *pid)
{
    CLEANUP(posix_spawn_file_actions_destroy) posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    TRY(-posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO));
    TRY(-posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_RDWR, 0));
    TRY(-posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO));
    TRY(-posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1));
    if (flags & PROGRAM_BARE)
        TRY(-posix_spawn_file_actions_addchdir_np(&actions, "/"));
    char *const no_variables[] = {NULL};
    return spawn(path, (const char *[]){basename(path), NULL},
                 flags & PROGRAM_BARE ? no_variables : environ, &actions,
                 flags & PROGRAM_OWN_SESSION ? POSIX_SPAWN_SETSID : 0, pid);
}

int program_run(const char *const *argv, int passed_fd, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "cannot run %s", argv[0]);
    pid_t pid;
    int status = program_start(argv, ends[1], passed_fd, &pid);
    close(ends[1]);
    CLEANUP(bytes_free) struct bytes output = {0};
    bytes_read(&output, ends[0], MIB);
    close(ends[0]);
    if (status < 0)
        return fail(error, -status, "cannot run %s: %s", argv[0], strerror(-status));
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return fail_errno(error, "cannot wait for %s", argv[0]);
    if (status != 0)
        return fail(error, EIO, "%s failed: %s", argv[0], escaped(text_last_line(&output)).text);
    return 0;
}
