#include "mayfly/fronts/batch/output.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "vmm/base/cleanup.h"

/* A batch that was just killed may hold its lock for a moment more. */
#define LOCK_TRIES 20
#define LOCK_PAUSE_MS 50

static bool is_same_file(const struct stat *one, const struct stat *other)
{
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

/* Such as /dev/stdout: even if a file is behind it, that file is the caller's to manage. */
static bool names_a_stream(const char *path)
{
    static const char *const prefixes[] = {"/dev/std", "/dev/fd/", "/proc/"};
    for (size_t i = 0; i < ARRAY_LENGTH(prefixes); i++)
        if (strncmp(path, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    struct stat status;
    return stat(path, &status) == 0 && !S_ISREG(status.st_mode);
}

static int open_locked(struct output *output, struct error *error)
{
    for (int tries = 0; tries < LOCK_TRIES; tries++) {
        AUTO_CLOSE int fd = open(output->name, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
        if (fd < 0 || !realpath(output->name, output->path.text))
            return fail_errno(error, "cannot write %s", output->name);
        bool is_locked = flock(fd, LOCK_EX | LOCK_NB) == 0;
        if (!is_locked && errno != EWOULDBLOCK)
            return fail_errno(error, "cannot lock %s", output->name);
        /* The lock's last holder may have put another file in this one's place. */
        struct stat opened, named;
        if (is_locked && fstat(fd, &opened) == 0 && stat(output->name, &named) == 0 &&
            is_same_file(&opened, &named)) {
            output->fd = take_fd(&fd);
            output->size = opened.st_size;
            output->is_file = true;
            return 0;
        }
        poll(NULL, 0, LOCK_PAUSE_MS);
    }
    return fail(error, EBUSY, "another batch is writing %s: wait for it, or name another file",
                output->name);
}

int output_open(struct output *output, const char *path, int input_fd, struct error *error)
{
    bool is_stdout = !path || strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
    output->name = is_stdout ? "stdout" : path;
    if (is_stdout)
        output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    else if (names_a_stream(path))
        output->fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY);
    else
        TRY(open_locked(output, error));
    struct stat in, out;
    if (output->fd < 0 || fstat(output->fd, &out) < 0 || fstat(input_fd, &in) < 0)
        return fail_errno(error, "cannot write %s", output->name);
    if (S_ISREG(out.st_mode) && is_same_file(&in, &out))
        return fail(error, EINVAL, "%s is the input too: name another file for the results",
                    output->name);
    output->writer = (struct nonblocking_writer){.fd = output->fd};
    return 0;
}

int output_truncate(struct output *output, off_t size, struct error *error)
{
    if (ftruncate(output->fd, size) < 0)
        return fail_errno(error, "cannot write %s", output->name);
    output->size = size;
    return 0;
}

int output_replace(struct output *output, int *fd, const char *path, struct error *error)
{
    struct stat old, new;
    if (fstat(output->fd, &old) < 0 || fstat(*fd, &new) < 0 ||
        fchmod(*fd, old.st_mode & ACCESSPERMS) < 0 || flock(*fd, LOCK_EX | LOCK_NB) < 0 ||
        fdatasync(*fd) < 0 || rename(path, output->path.text) < 0)
        return fail_errno(error, "cannot replace %s", output->name);
    output_close(output);
    output->fd = take_fd(fd);
    output->writer = (struct nonblocking_writer){.fd = output->fd};
    output->size = new.st_size;
    return 0;
}

struct line_writer {
    struct output *output;
    int cancel_fd;
    size_t written;
};

static int write_piece(void *context, const void *data, size_t size)
{
    struct line_writer *line = context;
    struct output *output = line->output;
    for (size_t done = 0; done < size;) {
        ssize_t taken = nonblocking_write(&output->writer, (const char *)data + done, size - done);
        TRY(taken);
        done += (size_t)taken;
        struct pollfd fds[] = {{.fd = output->fd, .events = POLLOUT},
                               {.fd = line->cancel_fd, .events = POLLIN}};
        if (taken == 0 && poll(fds, ARRAY_LENGTH(fds), -1) > 0 && !fds[0].revents)
            return -ECANCELED;
    }
    line->written += size;
    return 0;
}

int output_write(struct output *output, int (*produce)(void *context, struct sink sink),
                 void *context, int cancel_fd, struct error *error)
{
    struct line_writer line = {output, cancel_fd, 0};
    int status = produce(context, (struct sink){write_piece, &line});
    if (status == 0) {
        output->size += (off_t)line.written;
        return 0;
    }
    if (output->is_file)
        output_truncate(output, output->size, error); /* or else a resume mends it */
    return fail(error, -status, "cannot write %s: %s", output->name, strerror(-status));
}

int output_sync(struct output *output, struct error *error)
{
    if (output->is_file && fdatasync(output->fd) < 0)
        return fail_errno(error, "cannot write %s", output->name);
    return 0;
}

void output_close(struct output *output)
{
    nonblocking_close(&output->writer);
    close_fd(&output->fd);
}
