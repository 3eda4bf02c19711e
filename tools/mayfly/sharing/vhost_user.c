#include "mayfly/sharing/vhost_user.h"

#include <linux/vhost_types.h>
#include <linux/virtio_config.h>
#include <stddef.h>
#include <string.h>
#include <sys/eventfd.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"
#include "vmm/base/io.h"

#define VHOST_USER_VERSION 1

enum vhost_user_request {
    GET_FEATURES = 1,
    SET_FEATURES = 2,
    SET_OWNER = 3,
    SET_MEM_TABLE = 5,
    SET_VRING_NUM = 8,
    SET_VRING_ADDR = 9,
    SET_VRING_BASE = 10,
    SET_VRING_KICK = 12,
    SET_VRING_CALL = 13,
};

struct vhost_user_message {
    uint32_t request, flags, size;
    uint8_t payload[40];
};

#define HEAD_BYTES offsetof(struct vhost_user_message, payload)

/* `fd` is -1 for none. */
static int tell(int socket, enum vhost_user_request request, const void *payload, size_t size,
                int fd)
{
    struct vhost_user_message message = {request, VHOST_USER_VERSION, (uint32_t)size, {0}};
    memcpy(message.payload, payload, size);
    return send_with_fds(socket, &message, HEAD_BYTES + size, &fd, fd >= 0);
}

static int await_answer(int socket)
{
    struct vhost_user_message answer;
    return tell(socket, GET_FEATURES, "", 0, -1)
               ?: read_exactly(socket, &answer, HEAD_BYTES + sizeof(uint64_t));
}

/* The region's "front end address" is 0, so the rings' addresses are offsets too. */
static int start_queue(int socket, uint32_t index, uint64_t offset, int kick, int call)
{
    const struct vhost_vring_state size = {index, FILE_QUEUE_SIZE}, base = {index, 0};
    const struct vhost_vring_addr address = {
        .index = index,
        .desc_user_addr = offset + offsetof(struct file_ring, descriptors),
        .avail_user_addr = offset + offsetof(struct file_ring, available),
        .used_user_addr = offset + offsetof(struct file_ring, used),
    };
    const uint64_t number = index;
    TRY(tell(socket, SET_VRING_NUM, &size, sizeof size, -1));
    TRY(tell(socket, SET_VRING_BASE, &base, sizeof base, -1));
    TRY(tell(socket, SET_VRING_ADDR, &address, sizeof address, -1));
    TRY(tell(socket, SET_VRING_CALL, &number, sizeof number, call));
    return tell(socket, SET_VRING_KICK, &number, sizeof number, kick);
}

int vhost_user_start(int socket, const struct file_link *link)
{
    const uint64_t features = 1ULL << VIRTIO_F_VERSION_1;
    const struct {
        uint32_t count, padding;
        uint64_t guest_address, size, front_end_address, offset;
    } table = {.count = 1, .size = sizeof(struct file_queue)};
    AUTO_CLOSE int idle = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    AUTO_CLOSE int unheard = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (idle < 0 || unheard < 0)
        return -errno;
    TRY(tell(socket, SET_OWNER, "", 0, -1) ?: await_answer(socket));
    TRY(tell(socket, SET_FEATURES, &features, sizeof features, -1));
    TRY(tell(socket, SET_MEM_TABLE, &table, sizeof table, link->fds[FILE_LINK_MEMORY]));
    TRY(start_queue(socket, 0, offsetof(struct file_queue, unused), idle, unheard));
    TRY(start_queue(socket, 1, offsetof(struct file_queue, requests), link->fds[FILE_LINK_KICK],
                    link->fds[FILE_LINK_CALL]));
    return await_answer(socket);
}
