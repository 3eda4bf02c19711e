#include "guest/init/resolver.h"

#include <arpa/nameser.h>
#include <poll.h>
#include <string.h>

#include "guest/init/crun.h"
#include "guest/init/loopback.h"
#include "guest/init/stream.h"
#include "vmm/base/cleanup.h"

/* The host has one socket for all who ask, so each query leaves with the number of its slot here in
 * the place of its id. */
struct query_relay {
    int socket;
    uint8_t next;
    struct {
        struct sockaddr_in address;
        uint8_t id[2];
    } askers[UINT8_MAX + 1];
};

static int pass_query(struct query_relay *relay, struct channel *channel)
{
    uint8_t query[RESOLVER_MAX_MESSAGE], slot = relay->next++;
    ssize_t size = recvfrom(relay->socket, query, sizeof query, MSG_DONTWAIT,
                            (struct sockaddr *)&relay->askers[slot].address,
                            &(socklen_t){sizeof(struct sockaddr_in)});
    if (size < NS_HFIXEDSZ)
        return 0;
    memcpy(relay->askers[slot].id, query, 2);
    query[1] = slot;
    return channel_queue(channel, FRAME_DATA, query, (size_t)size) ?: stream_flush(channel);
}

static void pass_answer(const struct query_relay *relay, const struct frame *frame)
{
    uint8_t answer[RESOLVER_MAX_MESSAGE];
    frame_read(frame, answer, sizeof answer);
    __auto_type asker = &relay->askers[answer[1]];
    if (answer[0] != asker->id[0])
        return;
    answer[1] = asker->id[1];
    sendto(relay->socket, answer, MIN(frame->size, sizeof answer), MSG_DONTWAIT,
           (const struct sockaddr *)&asker->address, sizeof asker->address);
}

int resolver_serve(struct channel *channel, struct error *error)
{
    TRY(crun_join_network(error));
    union address address;
    address_parse(ENGINE_RESOLVER, NS_DEFAULTPORT, &address);
    AUTO_CLOSE int listener = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (listener < 0 || bind(listener, &address.any, address_size(&address)) < 0)
        return fail_errno(error, "cannot answer for the engine's name server");
    TRY(channel_queue(channel, FRAME_DONE, NULL, 0) ?: stream_flush(channel));
    for (struct query_relay relay = {.socket = listener};;) {
        struct pollfd watched[] = {{listener, POLLIN, 0}, {channel->fd, POLLIN, 0}};
        poll(watched, ARRAY_LENGTH(watched), -1);
        if (watched[0].revents)
            TRY(pass_query(&relay, channel));
        ssize_t received = watched[1].revents ? channel_receive(channel) : -EAGAIN;
        if (received <= 0 && received != -EAGAIN)
            return -ECONNRESET;
        for (struct frame frame; channel_next(channel, &frame) > 0;)
            pass_answer(&relay, &frame);
    }
}
