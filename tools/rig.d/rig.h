/*
 * PID 1 of the rig: it mounts the host, runs one command and relays its streams.
 *
 * It talks to session.py over four virtio serial ports. Both sides are built and installed
 * together, and a spec of another version is refused.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define RIG_VERSION "2"

/* The stream ports carry chunks, each after its 32-bit length. An empty chunk is the end. */
enum {
    PORT_STDIN,
    PORT_STDOUT,
    PORT_STDERR,
    PORT_CONTROL,
    PORT_COUNT
};

enum message_type {
    MESSAGE_READY = 1,    /* to the host: send the spec */
    MESSAGE_SPEC,         /* to the rig: `value` bytes of spec follow */
    MESSAGE_STARTED,      /* to the host */
    MESSAGE_EXITED,       /* to the host: the exit code */
    MESSAGE_SIGNAL,       /* to the rig: signal the command */
    MESSAGE_SIGNAL_GROUP, /* to the rig: signal its process group */
    MESSAGE_RESIZE,       /* to the rig: rows << 16 | columns */
    MESSAGE_CLOSE,        /* to the rig: nobody reads this output stream any more */
};

struct message {
    uint32_t type;
    uint32_t value;
};

/* What to run and how: NUL-terminated "key=value" entries. A key may repeat. */
struct spec {
    char *text;
    size_t size;
};

/* All values of `key` in order, NULL-terminated. The caller frees the array. */
char **spec_list(const struct spec *spec, const char *key);
/* The first value of a key that must be there. */
const char *spec_string(const struct spec *spec, const char *key);
long long spec_number(const struct spec *spec, const char *key);

/* A rig that cannot be set up is of no use: if `ok` is false, says so on the console and ends. */
void require(bool ok, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Loads the kernel modules and mounts /dev. */
void system_start(void);
/* Makes the host's files the root, and sets the clock, the name and the loopback. */
void system_enter_host(const struct spec *spec);

/* Keeps a counted clock from skipping ahead while the rig waits for the host's files. */
void pacer_start(void);

struct command {
    pid_t pid;
    bool on_terminal;
    int streams[3]; /* our ends, by port; -1 for a stderr that is merged into stdout */
};

void command_start(struct command *command, const struct spec *spec);
void command_resize(const struct command *command, uint32_t size);
