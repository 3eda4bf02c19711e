#include "mayfly/isolation/hosted.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "mayfly/common/program.h"
#include "mayfly/image/tree.h"
#include "mayfly/isolation/hosted_support.h"
#include "mayfly/sharing/folders.h"
#include "mayfly/warden/cgroup.h"
#include "mayfly/warden/ids.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define WARDEN_TIMEOUT_MS 10000

struct hosted {
    const struct hosted_level *level;
    uint64_t memory_bytes;
    pid_t warden;
    int to_warden;
    int to_agent;
};

/* Returns the other end, or -1. */
static int open_pair(int type, int *ours)
{
    int ends[2];
    if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    *ours = ends[0];
    return ends[1];
}

static int send_mounts(const struct hosted *hosted, const struct sandbox_spec *spec,
                       struct error *error)
{
    AUTO_FREE struct shared_folders *folders = calloc(1, sizeof *folders);
    if (!folders)
        return fail(error, ENOMEM, "the host is out of memory");
    TRY(shared_folders_read(folders, spec->mounts, spec->user, error));
    errno = -send_with_fds(hosted->to_warden, folders, sizeof *folders, NULL, 0);
    return errno ? fail_errno(error, "cannot tell " WARDEN_PROGRAM " of the mounts") : 0;
}

static int start_warden(struct hosted *hosted, const struct sandbox_spec *spec,
                        struct warden_config *config, struct error *error)
{
    struct path program;
    TRY(path_format(&program, error, "%s/" WARDEN_PROGRAM, spec->places->library.text));
    TRY(path_format(&config->agent, error, "%s/mayfly-init", spec->places->library.text));
    AUTO_CLOSE int tree = tree_open(spec->image, spec->places, ids_first_private(), spec->cancel_fd,
                                    &config->tree, error);
    TRY(tree);
    AUTO_CLOSE int wardens = open_pair(SOCK_SEQPACKET, &hosted->to_warden);
    AUTO_CLOSE int agents = open_pair(SOCK_SEQPACKET, &hosted->to_agent);
    /* An agent that takes no more streams must not hold its keeper past the sandbox's lifetime. */
    if (wardens < 0 || agents < 0 || fcntl(hosted->to_agent, F_SETFL, O_NONBLOCK) < 0)
        return fail_errno(error, "cannot start a sandbox");
    int status = send_with_fds(hosted->to_warden, config, sizeof *config, (int[]){agents, tree}, 2);
    if (status == 0)
        status =
            program_start_on_socket(program.text, wardens, PROGRAM_OWN_SESSION, &hosted->warden);
    if (status < 0)
        return fail(error, -status, "cannot run %s: %s", program.text, strerror(-status));
    return config->has_mounts ? send_mounts(hosted, spec, error) : 0;
}

static bool is_cancelled(const struct sandbox_spec *spec)
{
    return poll(&(struct pollfd){.fd = spec->cancel_fd, .events = POLLIN}, 1, 0) > 0;
}

int hosted_start(const struct hosted_level *level, struct sandbox *sandbox,
                 const struct sandbox_spec *spec, struct result *result)
{
    struct error *error = &result->message;
    struct warden_config config = {.version = WARDEN_VERSION,
                                   .engine = level->engine,
                                   .limits = spec->limits,
                                   .has_network = spec->has_network,
                                   .has_mounts = spec_has_mounts(spec)};
    TRY(result_blame(result, VERDICT_ERROR,
                     program_find(level->program, level->package, &config.program, error)));
    TRY(result_blame(result, VERDICT_INVALID, hosted_admit(level, &spec->asked, &config, error)));

    struct hosted *hosted = sandbox->state = malloc(sizeof *hosted);
    if (!hosted)
        return result_blame(result, VERDICT_ERROR, -ENOMEM);
    *hosted = (struct hosted){
        .level = level, .memory_bytes = spec->limits.memory_bytes, .to_warden = -1, .to_agent = -1};
    sandbox->start = "cold";
    int status = start_warden(hosted, spec, &config, error);
    if (status < 0 && is_cancelled(spec))
        return result_fail(result, VERDICT_CANCELLED, "the job was cancelled");
    return result_blame(result, VERDICT_ERROR, status);
}

int hosted_connect(struct sandbox *sandbox, struct result *result)
{
    const struct hosted *hosted = sandbox->state;
    AUTO_CLOSE int ours = -1;
    AUTO_CLOSE int theirs = open_pair(SOCK_STREAM, &ours);
    int status = theirs < 0 ? -errno : send_with_fds(hosted->to_agent, "", 1, &theirs, 1);
    if (status == -EPIPE || status == -ECONNRESET)
        return hosted_explain_end(sandbox, result);
    if (status == -EAGAIN)
        return result_fail(result, VERDICT_CRASHED, "the agent has stopped taking streams");
    if (status < 0)
        return result_fail(result, VERDICT_ERROR, "cannot open a stream to the sandbox: %s",
                           strerror(-status));
    return take_fd(&ours);
}

/* Threads may ask at once and get each other's answers, which are as good. */
static int ask(const struct hosted *hosted, char question, struct warden_status *status)
{
    TRY(send_with_fds(hosted->to_warden, &question, sizeof question, NULL, 0));
    struct pollfd answer = {.fd = hosted->to_warden, .events = POLLIN};
    if (TEMP_FAILURE_RETRY(poll(&answer, 1, WARDEN_TIMEOUT_MS)) <= 0)
        return -ETIMEDOUT;
    ssize_t size = TEMP_FAILURE_RETRY(recv(hosted->to_warden, status, sizeof *status, 0));
    return size == sizeof *status ? 0 : -EPIPE;
}

int64_t hosted_cpu_ns(const struct sandbox *sandbox)
{
    struct warden_status status;
    TRY(ask(sandbox->state, WARDEN_ASK_NOW, &status));
    return status.cpu_ns;
}

int hosted_explain_end(struct sandbox *sandbox, struct result *result)
{
    const struct hosted *hosted = sandbox->state;
    const char *program = hosted->level->program;
    struct warden_status status;
    if (ask(hosted, WARDEN_ASK_END, &status) < 0)
        return result_fail(result, VERDICT_ERROR, WARDEN_PROGRAM " was killed, or does not answer");
    if (status.ran_out_of_memory)
        return result_fail(result, VERDICT_OUT_OF_MEMORY,
                           "the sandbox was killed past its memory limit of %s (--memory)",
                           format_size(hosted->memory_bytes).text);
    if (!status.has_ended)
        return result_fail(result, VERDICT_CRASHED, "the agent stopped without a result%s%.*s",
                           status.first_words[0] ? ": " : "",
                           (int)strcspn(status.first_words, "\n"), status.first_words);
    if (status.first_words[0])
        return result_fail(result, VERDICT_ERROR, "the %s sandbox failed: %.*s",
                           hosted->level->name, (int)strcspn(status.first_words, "\n"),
                           status.first_words);
    if (WIFSIGNALED(status.wait_status))
        return result_fail(result, VERDICT_ERROR, "%s was killed by signal %d", program,
                           WTERMSIG(status.wait_status));
    return result_fail(result, VERDICT_CRASHED, "the sandbox ended without a result: %s gave %d",
                       program, WEXITSTATUS(status.wait_status));
}

bool hosted_unsupported_call(struct sandbox *sandbox, char *name, size_t capacity)
{
    struct warden_status status;
    if (!sandbox->state || ask(sandbox->state, WARDEN_ASK_NOW, &status) < 0 ||
        !status.unsupported_call[0])
        return false;
    snprintf(name, capacity, "%s", status.unsupported_call);
    return true;
}

bool hosted_forget_cache(struct sandbox *sandbox)
{
    (void)sandbox;
    return false;
}

void hosted_destroy(struct sandbox *sandbox, bool exiting)
{
    struct hosted *hosted = sandbox->state;
    /* Closing is not enough while another thread's child has yet to exec. */
    if (hosted->to_warden >= 0)
        shutdown(hosted->to_warden, SHUT_RDWR);
    close_fd(&hosted->to_warden);
    close_fd(&hosted->to_agent);
    if (hosted->warden > 0 && !exiting)
        TEMP_FAILURE_RETRY(waitpid(hosted->warden, NULL, 0));
    free(hosted);
}

unsigned hosted_collect_garbage(const struct places *places)
{
    return warden_cgroup_collect_garbage() + tree_collect_garbage(places);
}
