/* mayfly-file-server: runs virtiofsd for one microVM, and ends it. See config.h. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "mayfly/sharing/config.h"
#include "mayfly/sharing/confine.h"
#include "mayfly/sharing/vhost_user.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define OWNER STDIN_FILENO
#define LISTENER 3 /* in virtiofsd */
#define OPTIONS "source=" SHARE_ROOT ",cache=auto,log_level=err"

/* virtiofsd wants to accept its front end. The name is in the new network namespace, which no other
 * process has. */
static int connect_ahead(int *listener, int *front_end)
{
    const struct sockaddr_un address = {AF_UNIX, "\0vhost-user"};
    *listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    *front_end = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return bind(*listener, (const struct sockaddr *)&address, sizeof address) ?: listen(*listener, 1)
               ?: connect(*front_end, (const struct sockaddr *)&address, sizeof address);
}

static int exec_virtiofsd(const struct file_server_config *config, int view, int listener,
                          int words, struct error *error)
{
    if (dup2(words, STDERR_FILENO) < 0 || dup2(words, STDOUT_FILENO) < 0 ||
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) < 0)
        return fail_errno(error, "cannot hand virtiofsd its descriptors");
    TRY(confine_prepare(config, view, error));
    if (dup2(listener, LISTENER) < 0 || fcntl(LISTENER, F_SETFD, 0) < 0 ||
        close_range(LISTENER + 1, ~0u, 0) < 0)
        return fail_errno(error, "cannot hand virtiofsd its descriptors");
    /* The pipe has no reader if the parent has gone already. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ||
        poll(&(struct pollfd){.fd = STDERR_FILENO}, 1, 0) != 0)
        return -ESRCH;
    /* Both QEMU's virtiofsd and its successor take these spellings. */
    const char *options =
        config->serves_container ? OPTIONS ",xattr,announce_submounts,modcaps=-mknod" : OPTIONS;
    const char *argv[] = {"virtiofsd", "--fd=3", "-o", options, "--rlimit-nofile=0", NULL};
    execve(config->virtiofsd.text, (char *const *)argv, (char *const[]){NULL});
    return fail_errno(error, "cannot run %s", config->virtiofsd.text);
}

/* Returns once the owner or the server has ended, with the server's latest complaint. */
static void attend(int server, int words, struct error *error)
{
    struct pollfd watched[] = {{OWNER, POLLIN, 0}, {server, POLLIN, 0}, {words, POLLIN, 0}};
    while (TEMP_FAILURE_RETRY(poll(watched, ARRAY_LENGTH(watched), -1)) > 0) {
        char text[4096];
        ssize_t size = watched[2].revents ? read(words, text, sizeof text - 1) : 0;
        text[MAX(size, 0)] = '\0';
        if (size > 0)
            fail(error, EIO, "%.*s", (int)strcspn(text, "\n"), text);
        else if (watched[2].revents)
            watched[2].fd = -1;
        if (watched[0].revents || watched[1].revents)
            return;
    }
}

static int serve(struct error *error)
{
    static struct file_server_config config;
    struct file_link link;
    if (receive_with_fds(OWNER, &config, sizeof config, link.fds, FILE_LINK_PARTS) != sizeof config)
        return fail(error, EPROTO, "it is a part of `mayfly run --mount`, of the same release");
    int view = take_fd(&link.fds[FILE_LINK_LIFE]);
    TRY(confine_enter(&config, error));
    int listener, front_end, words[2] = {-1, -1};
    pid_t child = connect_ahead(&listener, &front_end) ?: pipe2(words, O_CLOEXEC) ?: fork();
    if (child < 0)
        return fail_errno(error, "cannot start virtiofsd");
    if (child == 0) {
        exec_virtiofsd(&config, view, listener, words[1], error);
        dprintf(STDERR_FILENO, "%s\n", error->text);
        _exit(EXIT_FAILURE);
    }
    close_fd(&view);
    close(listener);
    close(words[1]);
    int server = pidfd_open(child, 0);
    fail(error, EIO, "virtiofsd has ended");
    /* If that fails, the server has ended, and its words say why. */
    vhost_user_start(front_end, &link);
    if (server >= 0)
        attend(server, words[0], error);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    return -EIO;
}

int main(void)
{
    struct error error = {0};
    serve(&error);
    if (send(OWNER, error.text, strlen(error.text), MSG_NOSIGNAL) < 0)
        fprintf(stderr, FILE_SERVER_PROGRAM ": %s\n", error.text);
    return EXIT_FAILURE;
}
