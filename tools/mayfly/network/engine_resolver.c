#include "mayfly/network/engine_resolver.h"

#include <arpa/inet.h>
#include <arpa/nameser.h>
#include <poll.h>

#include "guest/protocol/container.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define OPENING_NS (60 * NS_PER_SECOND)

/* Returns false once the stream has ended. What does not fit anywhere is dropped, as UDP may be. */
static bool pass_queries(struct channel *channel, int socket)
{
    ssize_t received = channel_receive(channel);
    struct frame frame;
    int found;
    while ((found = channel_next(channel, &frame)) > 0)
        if (frame.type == FRAME_DATA && frame.size <= RESOLVER_MAX_MESSAGE)
            send(socket, frame.payload, frame.size, MSG_DONTWAIT);
    return found == 0 && (received > 0 || received == -EAGAIN);
}

static void *relay(void *context)
{
    struct engine_resolver *resolver = context;
    struct channel *channel = &resolver->channel;
    while (pass_queries(channel, resolver->socket) && channel_send(channel) >= 0) {
        struct pollfd watched[] = {
            {channel->fd, POLLIN | (channel_unsent(channel) ? POLLOUT : 0), 0},
            {resolver->socket, POLLIN, 0}};
        poll(watched, ARRAY_LENGTH(watched), -1);
        char answer[RESOLVER_MAX_MESSAGE];
        ssize_t size = recv(resolver->socket, answer, sizeof answer, MSG_DONTWAIT);
        if (size > 0 && channel_unsent(channel) < FRAME_MAX_PAYLOAD)
            channel_queue(channel, FRAME_DATA, answer, (size_t)size);
    }
    return NULL;
}

int engine_resolver_open(struct engine_resolver *resolver, struct sandbox *sandbox, int cancel_fd,
                         struct result *result)
{
    const struct sockaddr_in server = {
        AF_INET, htons(NS_DEFAULTPORT), {inet_addr(ENGINE_RESOLVER)}, {0}};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (const struct sockaddr *)&server, sizeof server) < 0)
        return result_blame(result, VERDICT_ERROR,
                            fail_errno(&result->message, "cannot reach the engine's name server"));
    CLEANUP(link_close) struct link link = LINK_CLOSED;
    TRY(sandbox_open_link(sandbox, &link, cancel_fd, OPENING_NS, result));
    TRY(link_send(&link, FRAME_RESOLVER, NULL, 0) ?: link_expect(&link, FRAME_DONE));
    *resolver = (struct engine_resolver){.socket = fd, .channel = link.channel};
    TRY(result_blame(result, VERDICT_ERROR,
                     -pthread_create(&resolver->thread, NULL, relay, resolver)));
    resolver->is_open = true;
    link = (struct link)LINK_CLOSED;
    take_fd(&fd);
    return 0;
}

void engine_resolver_close(struct engine_resolver *resolver)
{
    if (!resolver->is_open)
        return;
    shutdown(resolver->channel.fd, SHUT_RDWR);
    pthread_join(resolver->thread, NULL);
    channel_close(&resolver->channel);
    close(resolver->socket);
    resolver->is_open = false;
}
