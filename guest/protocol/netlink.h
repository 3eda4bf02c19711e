/* Builds requests to the kernel over netlink, for both sides. They are static, and Debian has
 * libmnl only as a shared library. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Starts as all zeros, and holds any number of messages. Running out of memory shows in
 * netlink_send. */
struct netlink {
    uint8_t *bytes;
    size_t size;
    size_t capacity;
    size_t message; /* where the last one begins */
    int status;
};

/* Begins a message, whose fixed part is `head`. */
void netlink_begin(struct netlink *request, uint16_t type, uint16_t flags, const void *head,
                   size_t size);

/* Begins a message that sets `flags`, such as IFF_UP, on an interface. */
void netlink_begin_link(struct netlink *request, unsigned index, unsigned flags);

/* These add an attribute to the last message. */
void netlink_put(struct netlink *request, uint16_t type, const void *data, size_t size);
void netlink_put_text(struct netlink *request, uint16_t type, const char *text);
void netlink_put_be32(struct netlink *request, uint16_t type, uint32_t value);

/* The attributes between these two go inside one. The first returns what the second takes. */
size_t netlink_open_nest(struct netlink *request, uint16_t type);
void netlink_close_nest(struct netlink *request, size_t nest);

/* Sends and frees the request, and returns the first error that the kernel has for it. */
int netlink_send(struct netlink *request, int socket);
int netlink_send_bytes(int socket, const void *messages, size_t size);

/* Returns a socket for rtnetlink, in the caller's network namespace of this moment. */
int netlink_open(void);
