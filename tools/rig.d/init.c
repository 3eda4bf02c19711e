/* The rig's life: get the spec, start the command, relay with a thread for each port, report. */
#include "rig.d/rig.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/reboot.h>
#include <sys/wait.h>
#include <unistd.h>

/* With its length, a chunk fills the largest buffer that the serial driver sends at once. */
#define CHUNK_SIZE (32768 - sizeof(uint32_t))

struct stream {
    int port;
    int fd;
    int ended; /* readable once the command has ended */
    atomic_bool unwanted;
    pthread_t thread;
};

struct rig {
    int control;
    struct stream streams[3];
    struct command command;
};

void require(bool ok, const char *format, ...)
{
    const char *cause = strerror(errno);
    va_list arguments;

    if (ok)
        return;
    va_start(arguments, format);
    fputs("rig: cannot ", stderr);
    vfprintf(stderr, format, arguments);
    fprintf(stderr, ": %s\n", cause);
    va_end(arguments);
    reboot(RB_AUTOBOOT);
    _exit(1);
}

static void receive(int port, void *buffer, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = read(port, (char *)buffer + done, size - done);

        require(count >= 0, "read from the host");
        /* A port reads as empty until the driver learns that the host is connected. */
        if (count == 0)
            usleep(1000);
        done += count;
    }
}

static bool send_all(int fd, const void *buffer, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(fd, (const char *)buffer + done, size - done);

        if (count < 0)
            return false;
        done += count;
    }
    return true;
}

static void tell_host(const struct rig *rig, enum message_type type, uint32_t value)
{
    struct message message = {type, value};

    require(send_all(rig->control, &message, sizeof(message)), "write to the host");
}

static int open_port(int index)
{
    char path[32];
    int fd;

    /* Port 0 is kept for a console. The nodes appear while we are already running. */
    snprintf(path, sizeof(path), "/dev/vport0p%d", index + 1);
    while ((fd = open(path, O_RDWR | O_CLOEXEC)) < 0) {
        require(errno == ENOENT || errno == ENXIO, "open %s", path);
        usleep(1000);
    }
    return fd;
}

static void *relay_input(void *argument)
{
    const struct stream *stream = argument;
    char bytes[CHUNK_SIZE];
    uint32_t size;

    do {
        receive(stream->port, &size, sizeof(size));
        require(size <= sizeof(bytes), "take a chunk of %u bytes", size);
        receive(stream->port, bytes, size);
    } while (size && send_all(stream->fd, bytes, size));
    close(stream->fd);
    return NULL;
}

static void *relay_output(void *argument)
{
    struct stream *stream = argument;
    struct pollfd waits[] = {{stream->fd, POLLIN, 0}, {stream->ended, POLLIN, 0}};
    struct {
        uint32_t size;
        char bytes[CHUNK_SIZE];
    } chunk;

    /* Once the command has ended, take what is there and wait for no other writer. */
    while (stream->fd >= 0 && poll(waits, 2, -1) > 0 && waits[0].revents && !stream->unwanted) {
        ssize_t count = read(stream->fd, chunk.bytes, sizeof(chunk.bytes));

        if (count <= 0)
            break;
        chunk.size = count;
        require(send_all(stream->port, &chunk, sizeof(chunk.size) + count), "send output");
    }
    if (stream->fd >= 0)
        close(stream->fd);
    chunk.size = 0;
    require(send_all(stream->port, &chunk, sizeof(chunk.size)), "end output");
    return NULL;
}

static void *obey_host(void *argument)
{
    struct rig *rig = argument;

    for (;;) {
        struct message message;

        receive(rig->control, &message, sizeof(message));
        if (message.type == MESSAGE_SIGNAL)
            kill(rig->command.pid, (int)message.value);
        else if (message.type == MESSAGE_SIGNAL_GROUP)
            kill(-rig->command.pid, (int)message.value);
        else if (message.type == MESSAGE_RESIZE)
            command_resize(&rig->command, message.value);
        else if (message.type == MESSAGE_CLOSE && message.value <= PORT_STDERR)
            rig->streams[message.value].unwanted = true;
    }
    return NULL;
}

static void receive_spec(const struct rig *rig, struct spec *spec)
{
    struct message message;

    tell_host(rig, MESSAGE_READY, 0);
    receive(rig->control, &message, sizeof(message));
    spec->size = message.value;
    spec->text = calloc(spec->size + 1, 1);
    require(message.type == MESSAGE_SPEC && spec->text, "take the spec");
    receive(rig->control, spec->text, spec->size);
    errno = EPROTO;
    require(strcmp(spec_string(spec, "version"), RIG_VERSION) == 0,
            "serve another version of the launcher; run make");
}

/* Reaps orphans too, as PID 1 must. */
static int wait_for_exit_code(pid_t command)
{
    int status;
    pid_t pid;

    while ((pid = wait(&status)) != command)
        require(pid > 0, "wait for the command");
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

int main(void)
{
    int ended = eventfd(0, EFD_CLOEXEC);
    struct rig rig = {0};
    struct spec spec;
    pthread_t control;

    signal(SIGPIPE, SIG_IGN);
    system_start();
    for (int i = 0; i < PORT_CONTROL; i++)
        rig.streams[i].port = open_port(i);
    rig.control = open_port(PORT_CONTROL);
    receive_spec(&rig, &spec);
    system_enter_host(&spec);
    if (spec_number(&spec, "counted"))
        pacer_start();
    command_start(&rig.command, &spec);
    free(spec.text);

    for (int i = 0; i < PORT_CONTROL; i++) {
        struct stream *stream = &rig.streams[i];

        stream->fd = rig.command.streams[i];
        stream->ended = ended;
        errno = pthread_create(&stream->thread, NULL, i == PORT_STDIN ? relay_input : relay_output,
                               stream);
        require(errno == 0, "start a relay");
    }
    errno = pthread_create(&control, NULL, obey_host, &rig);
    require(errno == 0, "listen to the host");
    tell_host(&rig, MESSAGE_STARTED, 0);

    int code = wait_for_exit_code(rig.command.pid);
    kill(-1, SIGKILL);
    eventfd_write(ended, 1);
    tell_host(&rig, MESSAGE_EXITED, code);
    /* The host stops the machine when it has all of the output. */
    for (;;)
        pause();
}
