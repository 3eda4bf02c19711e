#include "mayfly/network/relay.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "mayfly/job/address.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

/* For an address that has others behind it, and for the last. */
#define SHORT_DIAL_NS (4 * NS_PER_SECOND)
#define LONG_DIAL_NS (30 * NS_PER_SECOND)

void relay_init(struct relay *relay, struct proxy_config *config, struct channel *channel,
                const struct relay_world *world)
{
    *relay = (struct relay){.config = config, .world = *world};
    tunnel_init(&relay->tunnel, channel, config->caps.bytes);
}

static int tell(struct relay *relay, enum proxy_event_kind kind, const char *destination,
                const char *address, const char *reason)
{
    struct proxy_event event = {.kind = kind};
    snprintf(event.destination, sizeof event.destination, "%s", destination);
    snprintf(event.address, sizeof event.address, "%s", address);
    snprintf(event.reason, sizeof event.reason, "%s", reason);
    return relay->world.tell(relay->world.context, &event);
}

static int answer(struct relay *relay, uint32_t id, enum tunnel_answer value, const char *reason)
{
    if (value == ANSWER_CONNECTED)
        tunnel_open(&relay->tunnel, id);
    else
        tunnel_release(&relay->tunnel, id, false);
    return tunnel_send(&relay->tunnel, FRAME_TUNNEL_ANSWER, id, value, reason,
                       strnlen(reason, TUNNEL_MAX_REASON - 1));
}

/* Past the cap, only the first is told: otherwise a job could fill the audit log. */
static int count_refusal(struct relay *relay, const char *destination, const char *reason)
{
    relay->config->counts.refused++;
    if (relay->told_connections_cap)
        return 0;
    return tell(relay, EVENT_REFUSED, destination, "", reason);
}

static int refuse(struct relay *relay, uint32_t id, const char *destination, const char *reason)
{
    TRY(count_refusal(relay, destination, reason));
    return answer(relay, id, ANSWER_REFUSED, reason);
}

static int give_up(struct relay *relay, uint32_t id, const char *cause)
{
    struct destination_text name = destination_format(&relay->dialings[id].destination);
    struct error reason;
    fail(&reason, EIO, "cannot reach %s: %s", name.text, cause);
    TRY(tell(relay, EVENT_UNREACHABLE, name.text, "", reason.text));
    return answer(relay, id, ANSWER_UNREACHABLE, reason.text);
}

static bool is_listed(const struct proxy_config *config, const struct destination *destination)
{
    for (size_t i = 0; i < config->allowed_count; i++)
        if (destination_covers(&config->allowed[i], destination))
            return true;
    return false;
}

static int check_bytes(const struct relay *relay, struct error *reason)
{
    if (!relay->tunnel.spent)
        return 0;
    return fail(reason, EDQUOT, "the cap of %s through the network is reached (--max-transfer)",
                format_size(relay->config->caps.bytes).text);
}

/* Counts one more connection against the caps. */
static int check_caps(struct relay *relay, struct error *reason)
{
    if (++relay->asked <= relay->config->caps.connections)
        return check_bytes(relay, reason);
    return fail(reason, EDQUOT, "the cap of %" PRIu64 " connections is reached (--max-connections)",
                relay->config->caps.connections);
}

/* `code` is why the address before failed. */
static int dial_next(struct relay *relay, uint32_t id, int code)
{
    struct dialing *dialing = &relay->dialings[id];
    while (dialing->tried < dialing->addresses.count) {
        struct destination address;
        destination_from_address(&address, &dialing->addresses.items[dialing->tried++],
                                 dialing->destination.port);
        TRY(tell(relay, EVENT_ALLOWED, destination_format(&dialing->destination).text, address.host,
                 ""));
        int fd = relay->world.dial(relay->world.context, &address);
        if (fd >= 0) {
            bool is_last = dialing->tried == dialing->addresses.count;
            dialing->deadline_ns = monotonic_ns() + (is_last ? LONG_DIAL_NS : SHORT_DIAL_NS);
            relay->tunnel.passages[id].fd = fd;
            return 0;
        }
        /* That the host has no IPv6 says less than what became of IPv4. */
        code = code ?: -fd;
    }
    return give_up(relay, id, strerror(code));
}

int relay_dialed(struct relay *relay, uint32_t id, int code)
{
    if (code != 0) {
        close_fd(&relay->tunnel.passages[id].fd);
        return dial_next(relay, id, code);
    }
    relay->config->counts.connections++;
    return answer(relay, id, ANSWER_CONNECTED, "");
}

int relay_resolved(struct relay *relay, uint32_t id, const struct addresses *found)
{
    struct dialing *dialing = &relay->dialings[id];
    if (found->count == 0)
        return give_up(relay, id,
                       found->unanswered ? "the host's name servers give no answer"
                                         : "the name has no address");
    struct error reason = {""};
    for (size_t i = 0; i < found->count; i++) {
        struct destination address;
        destination_from_address(&address, &found->items[i], dialing->destination.port);
        const char *kind = address_why_not_public(&address.address);
        if (!kind || is_listed(relay->config, &address))
            dialing->addresses.items[dialing->addresses.count++] = address.address;
        else if (!reason.text[0])
            fail(&reason, EACCES, "%s resolves to %s, %s, which is not allowed unless %s is too",
                 dialing->destination.host, address.host, kind, destination_format(&address).text);
    }
    if (dialing->addresses.count == 0)
        return refuse(relay, id, destination_format(&dialing->destination).text, reason.text);
    return dial_next(relay, id, 0);
}

static int on_connect(struct relay *relay, const struct frame *frame)
{
    struct frame_tunnel head;
    char text[TUNNEL_MAX_DESTINATION];
    TRY(tunnel_read_head(frame, &head));
    if (head.id >= TUNNEL_GUEST_IDS || relay->tunnel.passages[head.id].state != PASSAGE_FREE ||
        !frame_read_text(frame, sizeof head, text, sizeof text))
        return -EPROTO;
    relay->tunnel.passages[head.id].state = PASSAGE_OPENING;
    struct dialing *dialing = &relay->dialings[head.id];
    *dialing = (struct dialing){0};
    struct destination *destination = &dialing->destination;

    struct error reason;
    if (check_caps(relay, &reason) < 0 || destination_parse(destination, text, &reason) < 0)
        return refuse(relay, head.id, text, reason.text);
    struct destination_text name = destination_format(destination);
    if (destination->kind == DESTINATION_DOMAIN || !is_listed(relay->config, destination)) {
        fail(&reason, EACCES, "%s is not allowed (--allow)", name.text);
        return refuse(relay, head.id, name.text, reason.text);
    }
    if (destination->kind == DESTINATION_NAME)
        return relay->world.look_up(relay->world.context, head.id, destination->host);
    dialing->addresses = (struct addresses){.items = {destination->address}, .count = 1};
    return dial_next(relay, head.id, 0);
}

int relay_handle(struct relay *relay, const struct frame *frame)
{
    if (frame->type == FRAME_DONE && relay->finishing && !relay->finished) {
        relay->finished = true;
        return 0;
    }
    TRY(frame->type == FRAME_TUNNEL_CONNECT ? on_connect(relay, frame)
                                            : tunnel_handle(&relay->tunnel, frame));
    return relay_account(relay);
}

int relay_admit(struct relay *relay, int fd, const struct published_port *port,
                const struct destination *peer)
{
    int id = tunnel_find_free(&relay->tunnel, TUNNEL_GUEST_IDS, TUNNEL_IDS);
    char name[32];
    snprintf(name, sizeof name, "127.0.0.1:%u", port->host);
    struct error reason;
    if (check_caps(relay, &reason) < 0 || id < 0) {
        close(fd);
        return id < 0 ? id : count_refusal(relay, name, reason.text) ?: relay_account(relay);
    }
    relay->tunnel.passages[id].fd = fd;
    TRY(tell(relay, EVENT_INCOMING, name, destination_format(peer).text, ""));
    relay->config->counts.connections++;
    tunnel_open(&relay->tunnel, (uint32_t)id);
    return tunnel_send(&relay->tunnel, FRAME_TUNNEL_INCOMING, (uint32_t)id, port->guest, NULL, 0);
}

int relay_account(struct relay *relay)
{
    relay->config->counts.bytes_sent = relay->tunnel.bytes_from_peer;
    relay->config->counts.bytes_received = relay->tunnel.bytes_to_peer;
    struct error reason;
    if (!relay->told_bytes_cap && check_bytes(relay, &reason) < 0) {
        relay->told_bytes_cap = true;
        TRY(tell(relay, EVENT_LIMIT, "max_transfer", "", reason.text));
    }
    if (!relay->told_connections_cap && relay->asked > relay->config->caps.connections) {
        relay->told_connections_cap = true;
        TRY(tell(relay, EVENT_LIMIT, "max_connections", "", ""));
    }
    return 0;
}
