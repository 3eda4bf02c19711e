#include "vmm/devices/vsock.h"

#include <fcntl.h>
#include <linux/virtio_ids.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define FIRST_HOST_PORT (1U << 30)
#define LAST_HOST_PORT (UINT32_MAX - 1) /* the next means "any" */
#define MAX_RETRY_DELAY_NS (16 * NS_PER_MS)
#define BACKLOGS_SIZE (VSOCK_MAX_CONNECTIONS * VSOCK_WINDOW)

static bool guest_knows(const struct vsock_connection *connection)
{
    return connection->phase == VSOCK_ASKED || connection->phase == VSOCK_OPEN;
}

static bool is_connecting(const struct vsock_connection *connection)
{
    return connection->phase == VSOCK_TO_ASK || connection->phase == VSOCK_ASKED ||
           connection->phase == VSOCK_REFUSED;
}

struct vsock_connection *vsock_find(struct vsock *vsock, struct vsock_ports ports)
{
    for (size_t i = 0; i < vsock->slots_used; i++) {
        struct vsock_connection *connection = &vsock->connections[i];
        if (guest_knows(connection) && connection->ports.host == ports.host &&
            connection->ports.guest == ports.guest)
            return connection;
    }
    return NULL;
}

void vsock_owe_reset(struct vsock *vsock, struct vsock_ports ports)
{
    if (vsock->reset_count < VSOCK_MAX_RESETS)
        vsock->resets[vsock->reset_count++] = ports;
}

void vsock_hang_up(struct vsock_connection *connection)
{
    if (guest_knows(connection))
        vsock_owe_reset(connection->vsock, connection->ports);
    connection->phase = VSOCK_DRAINING;
}

void vsock_note_refusal(struct vsock_connection *connection)
{
    struct vsock *vsock = connection->vsock;
    connection->phase = vsock->guest_has_accepted ? VSOCK_DRAINING : VSOCK_REFUSED;
    if (connection->phase == VSOCK_REFUSED && !vsock->retry.armed) {
        vsock->retry_delay_ns = MIN(vsock->retry_delay_ns + NS_PER_MS, MAX_RETRY_DELAY_NS);
        loop_arm(vsock->device.bus->loop, &vsock->retry, vsock->retry_delay_ns);
    }
}

static void ask_again(void *context)
{
    struct vsock *vsock = context;
    pthread_mutex_lock(&vsock->device.bus->lock);
    for (size_t i = 0; i < vsock->slots_used; i++)
        if (vsock->connections[i].phase == VSOCK_REFUSED)
            vsock->connections[i].phase = VSOCK_TO_ASK;
    virtio_serve(&vsock->device);
    pthread_mutex_unlock(&vsock->device.bus->lock);
}

/* Passes the guest's bytes and its half-closes on to the socket, and frees what is over. */
static void settle(struct vsock_connection *connection)
{
    struct vsock_socket *socket = &connection->socket;
    if (connection->phase != VSOCK_OPEN && connection->phase != VSOCK_DRAINING)
        return;
    vsock_socket_flush(socket);
    if (connection->phase == VSOCK_DRAINING ||
        connection->guest_shutdown & VIRTIO_VSOCK_SHUTDOWN_RCV)
        vsock_socket_stop_reading(socket);
    if (connection->guest_shutdown & VIRTIO_VSOCK_SHUTDOWN_SEND && socket->backlog_size == 0)
        vsock_socket_stop_writing(socket);
    if (socket->at_end && socket->is_deaf)
        vsock_hang_up(connection);
    if (connection->phase == VSOCK_DRAINING && socket->backlog_size == 0) {
        vsock_socket_close(socket);
        connection->phase = VSOCK_FREE;
    }
}

static void settle_all(struct vsock *vsock)
{
    for (size_t i = 0; i < vsock->slots_used; i++) {
        if (virtio_is_broken(&vsock->device) && vsock->connections[i].phase != VSOCK_FREE)
            vsock->connections[i].phase = VSOCK_DRAINING;
        settle(&vsock->connections[i]);
    }
    while (vsock->slots_used > 0 && vsock->connections[vsock->slots_used - 1].phase == VSOCK_FREE)
        vsock->slots_used--;
}

static void serve(void *context)
{
    struct vsock *vsock = context;
    bool more = vsock_take_from_guest(vsock);
    bool was_held_up = vsock->reset_count >= VSOCK_RESET_BACKLOG;
    settle_all(vsock);
    more |= vsock_give_to_guest(vsock);
    more |= was_held_up && vsock->reset_count < VSOCK_RESET_BACKLOG;

    /* Reading may have met the end of a stream. */
    size_t owed = vsock->reset_count;
    settle_all(vsock);
    if (more || vsock->reset_count > owed)
        virtio_serve_later(&vsock->device);
}

static void on_socket_event(void *context, uint32_t events)
{
    struct vsock_connection *connection = context;
    struct virtio_device *device = &connection->vsock->device;
    pthread_mutex_lock(&device->bus->lock);
    vsock_socket_note_events(&connection->socket, events);
    if (connection->phase == VSOCK_GREETING) {
        int status = vsock_socket_read_greeting(&connection->socket, &connection->ports.guest);
        if (status != -EAGAIN)
            connection->phase = status == 0 ? VSOCK_TO_ASK : VSOCK_DRAINING;
    }
    if (is_connecting(connection) && vsock_socket_is_abandoned(&connection->socket))
        vsock_hang_up(connection);
    virtio_serve(device);
    pthread_mutex_unlock(&device->bus->lock);
}

/* Takes `fd` over. With no room it is closed, which its peer sees as a refusal. */
static void add_connection(struct vsock *vsock, int fd, enum vsock_phase phase, uint32_t guest_port)
{
    size_t slot = 0;
    while (slot < vsock->slots_used && vsock->connections[slot].phase != VSOCK_FREE)
        slot++;
    if (slot == VSOCK_MAX_CONNECTIONS) {
        close(fd);
        return;
    }
    struct vsock_connection *connection = &vsock->connections[slot];
    *connection = (struct vsock_connection){.vsock = vsock,
                                            .ports = {vsock->next_host_port, guest_port},
                                            .was_greeted = phase == VSOCK_GREETING,
                                            .buffers_per_read = 1};
    if (vsock_socket_open(&connection->socket, fd, vsock->backlogs + slot * VSOCK_WINDOW,
                          vsock->device.bus->loop,
                          (struct loop_watch){on_socket_event, connection}) < 0)
        return;
    connection->phase = phase;
    vsock->slots_used = MAX(vsock->slots_used, slot + 1);
    if (vsock->next_host_port++ == LAST_HOST_PORT)
        vsock->next_host_port = FIRST_HOST_PORT;
}

void vsock_connect(struct vsock *vsock, int fd, uint32_t port)
{
    add_connection(vsock, fd, VSOCK_TO_ASK, port);
    virtio_serve(&vsock->device);
}

static void accept_clients(void *context, uint32_t events)
{
    (void)events;
    struct vsock *vsock = context;
    pthread_mutex_lock(&vsock->device.bus->lock);
    for (int fd; (fd = accept4(vsock->listener_fd, NULL, NULL, SOCK_CLOEXEC)) >= 0;)
        add_connection(vsock, fd, VSOCK_GREETING, 0);
    pthread_mutex_unlock(&vsock->device.bus->lock);
}

/* This is a vCPU's thread, so the sockets are left for the loop to close. */
static void reset(void *context)
{
    struct vsock *vsock = context;
    vsock->reset_count = 0;
    for (size_t i = 0; i < vsock->slots_used; i++) {
        struct vsock_connection *connection = &vsock->connections[i];
        if (guest_knows(connection))
            connection->phase = connection->phase == VSOCK_OPEN ? VSOCK_DRAINING : VSOCK_TO_ASK;
    }
}

/* A clone has none of the sockets, so it owes the guest a reset for each connection. A transport
 * reset event would do too, but the guest handles that late enough to take new connections with it.
 */
static void save(void *context, struct state_writer *writer)
{
    const struct vsock *vsock = context;
    struct vsock_ports resets[VSOCK_MAX_RESETS];
    size_t count = vsock->reset_count;
    memcpy(resets, vsock->resets, count * sizeof *resets);
    for (size_t i = 0; i < vsock->slots_used && count < VSOCK_MAX_RESETS; i++)
        if (guest_knows(&vsock->connections[i]))
            resets[count++] = vsock->connections[i].ports;

    state_put_u8(writer, vsock->guest_has_accepted);
    state_put_u32(writer, vsock->next_host_port);
    state_put_u32(writer, (uint32_t)count);
    for (size_t i = 0; i < count; i++) {
        state_put_u32(writer, resets[i].host);
        state_put_u32(writer, resets[i].guest);
    }
}

static bool restore(void *context, struct state_reader *reader)
{
    struct vsock *vsock = context;
    vsock->guest_has_accepted = state_get_u8(reader);
    vsock->next_host_port = state_get_u32(reader);
    uint32_t count = state_get_u32(reader);
    if (vsock->next_host_port < FIRST_HOST_PORT || vsock->next_host_port > LAST_HOST_PORT ||
        count > VSOCK_MAX_RESETS)
        return false;
    for (size_t i = 0; i < count; i++) {
        vsock->resets[i].host = state_get_u32(reader);
        vsock->resets[i].guest = state_get_u32(reader);
    }
    vsock->reset_count = count;
    return true;
}

static const struct virtio_type vsock_type = {
    .name = "vsock",
    .id = VIRTIO_ID_VSOCK,
    .queue_count = VSOCK_QUEUE_COUNT,
    .serve = serve,
    .reset = reset,
    .save = save,
    .restore = restore,
};

int vsock_open(struct vsock *vsock, struct virtio_bus *bus, int listener_fd, struct error *error)
{
    vsock->listener_fd = listener_fd;
    vsock->client_waiting = (struct loop_watch){accept_clients, vsock};
    vsock->retry = (struct loop_timer){.expired = ask_again, .context = vsock};
    vsock->next_host_port = FIRST_HOST_PORT;
    struct virtio_vsock_config config = {.guest_cid = VSOCK_GUEST_CID};
    memcpy(vsock->device.config, &config, sizeof config);
    TRY(virtio_open(&vsock->device, bus, &vsock_type, vsock, 0, error));

    /* Only a slow reader's backlog is ever touched. */
    void *backlogs = mmap(NULL, BACKLOGS_SIZE, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (backlogs == MAP_FAILED)
        return fail_errno(error, "cannot map the vsock device's buffers");
    vsock->backlogs = backlogs;
    if (listener_fd >= 0 &&
        (fcntl(listener_fd, F_SETFL, O_NONBLOCK) < 0 ||
         loop_add(bus->loop, listener_fd, EPOLLIN | EPOLLET, &vsock->client_waiting) < 0))
        return fail_errno(error, "cannot watch the vsock socket");
    return 0;
}

void vsock_close(struct vsock *vsock)
{
    if (!vsock->device.type)
        return;
    for (size_t i = 0; i < vsock->slots_used; i++)
        if (vsock->connections[i].phase != VSOCK_FREE)
            vsock_socket_close(&vsock->connections[i].socket);
    if (vsock->listener_fd >= 0)
        loop_remove(vsock->device.bus->loop, vsock->listener_fd, &vsock->client_waiting);
    loop_disarm(vsock->device.bus->loop, &vsock->retry);
    if (vsock->backlogs)
        munmap(vsock->backlogs, BACKLOGS_SIZE);
    virtio_close(&vsock->device);
}
