/* The host's end of one vsock connection: a Unix stream socket, and the bytes from the guest that
 * it has not yet taken. No call waits, whether or not the descriptor is non-blocking. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "vmm/base/units.h"
#include "vmm/common/loop.h"
#include "vmm/devices/span.h"

/* The credit that the guest gets, and so the most that the backlog has to hold. */
#define VSOCK_WINDOW (256 * KIB)

struct vsock_socket {
    int fd;
    struct loop *loop;
    struct loop_watch watch;
    bool may_read; /* the loop's events are edges, so these hold until a call would block */
    bool may_write;
    bool watches_writes;
    bool at_end;        /* nothing more will be read */
    bool is_deaf;       /* nothing more will be written */
    uint32_t forwarded; /* bytes written or discarded, modulo 2^32 */
    uint8_t *backlog;   /* a ring of VSOCK_WINDOW bytes */
    size_t backlog_start;
    size_t backlog_size;
    char line[24];
    size_t line_size;
};

/* Takes `fd` over, even on failure. The watch must pass its events to vsock_socket_note_events. */
int vsock_socket_open(struct vsock_socket *socket, int fd, uint8_t *backlog, struct loop *loop,
                      struct loop_watch watch);
void vsock_socket_close(struct vsock_socket *socket);
void vsock_socket_note_events(struct vsock_socket *socket, uint32_t events);

/* Reads "CONNECT <port>\n" and not a byte more. -EAGAIN until it is whole, or -EPROTO. */
int vsock_socket_read_greeting(struct vsock_socket *socket, uint32_t *port);
void vsock_socket_answer_greeting(struct vsock_socket *socket, uint32_t host_port);

/* Whether the peer has closed, and left nothing to read. */
bool vsock_socket_is_abandoned(const struct vsock_socket *socket);

/* Returns how many bytes it read into `buffers`, which are not empty. 0 can mean "not now". */
size_t vsock_socket_read(struct vsock_socket *socket, const struct span *buffers);

/* Writes what it can, and keeps the rest, for which the backlog must have room. Uses `data` up. */
void vsock_socket_write(struct vsock_socket *socket, struct span *data);
void vsock_socket_flush(struct vsock_socket *socket);

/* Half-close. The first discards what is unread, and the second needs an empty backlog. */
void vsock_socket_stop_reading(struct vsock_socket *socket);
void vsock_socket_stop_writing(struct vsock_socket *socket);
