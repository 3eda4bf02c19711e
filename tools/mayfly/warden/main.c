/* mayfly-warden: sets up one container or gVisor sandbox, and takes it apart. See config.h. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "mayfly/warden/call_log.h"
#include "mayfly/warden/ids.h"
#include "mayfly/warden/launch.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define OWNER STDIN_FILENO

/* A sandbox's streams close a little before its engine ends. */
#define ENDING_TIMEOUT_MS 1000

struct warden {
    struct warden_cgroup cgroup;
    pid_t engine; /* 0 unless it has been started and not yet reaped */
    int engine_fd;
    int words;
    int calls;
    struct call_log call_log;
    struct warden_status status;
};

/* Keeps the first line, since what follows a cause is its consequences or a stack trace. */
static void hear(struct warden *warden, const char *data, size_t size)
{
    char *kept = warden->status.first_words;
    size_t length = strlen(kept);
    if (!strchr(kept, '\n'))
        snprintf(kept + length, sizeof warden->status.first_words - length, "%.*s", (int)size,
                 data);
}

/* Reads no more than a pipe holds, so that a flood cannot keep the warden from its owner. */
static void drain(struct warden *warden, int *pipe)
{
    char data[65536];
    ssize_t size = *pipe < 0 ? -1 : read(*pipe, data, sizeof data);
    if (size == 0)
        close_fd(pipe);
    else if (size > 0 && pipe == &warden->words)
        hear(warden, data, (size_t)size);
    else if (size > 0)
        call_log_feed(&warden->call_log, data, (size_t)size);
}

static void reap(struct warden *warden)
{
    if (warden->engine > 0)
        TEMP_FAILURE_RETRY(waitpid(warden->engine, &warden->status.wait_status, 0));
    warden->engine = 0;
    close_fd(&warden->engine_fd);
}

static int answer(struct warden *warden)
{
    char question;
    if (read(OWNER, &question, sizeof question) <= 0)
        return -EPIPE;
    struct pollfd end = {.fd = warden->engine_fd, .events = POLLIN};
    if (warden->engine && poll(&end, 1, question == WARDEN_ASK_END ? ENDING_TIMEOUT_MS : 0) > 0)
        reap(warden);
    drain(warden, &warden->words);
    drain(warden, &warden->calls);
    struct warden_status *status = &warden->status;
    status->has_ended = warden->engine == 0;
    status->cpu_ns = warden_cgroup_cpu_ns(&warden->cgroup);
    status->ran_out_of_memory = warden_cgroup_saw_oom_kill(&warden->cgroup);
    snprintf(status->unsupported_call, sizeof status->unsupported_call, "%s",
             warden->call_log.first_call);
    return send_with_fds(OWNER, status, sizeof *status, NULL, 0);
}

static void attend(struct warden *warden)
{
    for (;;) {
        struct pollfd watched[] = {
            {.fd = OWNER, .events = POLLIN},
            {.fd = warden->words, .events = POLLIN},
            {.fd = warden->calls, .events = POLLIN},
        };
        if (TEMP_FAILURE_RETRY(poll(watched, ARRAY_LENGTH(watched), -1)) < 0)
            return;
        if (watched[1].revents)
            drain(warden, &warden->words);
        if (watched[2].revents)
            drain(warden, &warden->calls);
        if (watched[0].revents && answer(warden) < 0)
            return;
    }
}

/* Returns the end to write to, which the sandbox's root may open again by its name in /proc. */
static int open_pipe(int *reader)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    *reader = ends[0];
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    fchmod(ends[1], 0622);
    return ends[1];
}

static int start(struct warden *warden, const struct warden_config *config, int streams,
                 struct error *error)
{
    if (config->version != WARDEN_VERSION)
        return fail(error, EPROTO, WARDEN_PROGRAM " is of another release: install Mayfly again");
    static struct warden_mounts mounts;
    if (config->has_mounts && read_exactly(OWNER, &mounts.folders, sizeof mounts.folders) < 0)
        return fail(error, EPROTO, "the mounts did not come");
    TRY(mounts_open_as_root(&mounts, config->engine, error));
    AUTO_CLOSE int words = open_pipe(&warden->words);
    AUTO_CLOSE int calls = open_pipe(&warden->calls);
    if (words < 0 || calls < 0)
        return fail_errno(error, "cannot start the sandbox");
    warden_cgroup_plan(&warden->cgroup, error);
    if (config->needs_cgroup && warden->cgroup.version == 0)
        return -ENOTSUP;
    TRY(warden_cgroup_build(&warden->cgroup, config, ids_first_private() ?: geteuid(), error));
    const struct engine_launch launch = {config, &warden->cgroup, streams, words, calls, &mounts};
    pid_t engine = launch_start(&launch, error);
    TRY(engine);
    warden->engine = engine;
    warden->engine_fd = (int)syscall(SYS_pidfd_open, engine, 0);
    return 0;
}

static int serve(void)
{
    struct warden_config config = {0};
    int passed[2]; /* the second is only held, which keeps the tree from being removed */
    if (receive_with_fds(OWNER, &config, sizeof config, passed, ARRAY_LENGTH(passed)) <= 0)
        return EXIT_FAILURE;
    struct warden warden = {.engine_fd = -1, .words = -1, .calls = -1};
    struct error error;
    if (start(&warden, &config, passed[0], &error) < 0)
        hear(&warden, error.text, strlen(error.text));
    close(passed[0]);
    attend(&warden);
    if (warden.engine)
        kill(warden.engine, SIGKILL);
    reap(&warden);
    warden_cgroup_remove(&warden.cgroup);
    return EXIT_SUCCESS;
}

static int probe(void)
{
    struct error error;
    pid_t child = launch_start(
        &(struct engine_launch){.streams = STDIN_FILENO, .words = STDERR_FILENO}, &error);
    int status = -1;
    if (child < 0)
        fprintf(stderr, "%s\n", error.text);
    else
        waitpid(child, &status, 0);
    return status == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    umask(022);
    if (argc == 2 && strcmp(argv[1], WARDEN_PROBE) == 0)
        return probe();
    struct stat owner;
    if (argc == 1 && fstat(OWNER, &owner) == 0 && S_ISSOCK(owner.st_mode))
        return serve();
    fputs(WARDEN_PROGRAM ": this is a part of `mayfly run`\n", stderr);
    return EXIT_FAILURE;
}
