#include "mayfly/network/proxy/relay.h"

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
int relay_count_refusal(struct relay *relay, const char *destination, const char *reason)
{
    relay->config->counts.refused++;
    if (relay->told_connections_cap)
        return 0;
    return tell(relay, EVENT_REFUSED, destination, "", reason);
}

static int refuse(struct relay *relay, uint32_t id, const char *destination, const char *reason)
{
    TRY(relay_count_refusal(relay, destination, reason));
    return answer(relay, id, ANSWER_REFUSED, reason);
}

/* No upstream proxy is asked for these, since it would reach its own instead of the host's. */
static bool is_on_this_side(const struct destination *destination)
{
    return destination->kind == DESTINATION_ADDRESS
               ? address_why_not_public(&destination->address) != NULL
               : strcmp(destination->host, "localhost") == 0;
}

int relay_give_up(struct relay *relay, uint32_t id, const char *cause)
{
    struct destination_text name = destination_format(&relay->dialings[id].destination);
    struct error reason;
    fail(&reason, EIO, "cannot reach %s: %s%s", name.text, cause,
         relay->config->suggests_upstream && !is_on_this_side(&relay->dialings[id].destination)
             ? "; this host has proxy variables, which Mayfly does not use unasked: try "
               "--upstream-proxy"
             : "");
    TRY(tell(relay, EVENT_UNREACHABLE, name.text, "", reason.text));
    return answer(relay, id, ANSWER_UNREACHABLE, reason.text);
}

enum allowance {
    NOT_LISTED,
    LISTED_AS_PUBLIC, /* only as one of all public places */
    LISTED_BY_NAME,
};

static enum allowance find_allowance(const struct proxy_config *config,
                                     const struct destination *destination)
{
    enum allowance best = NOT_LISTED;
    for (size_t i = 0; i < config->allowed_count && best != LISTED_BY_NAME; i++)
        if (destination_covers(&config->allowed[i], destination))
            best = config->allowed[i].kind == DESTINATION_ANY || config->public_only.entries[i]
                       ? LISTED_AS_PUBLIC
                       : LISTED_BY_NAME;
    return best;
}

/* What kind of address it is, if an allowed destination may not lead there. Otherwise NULL. */
static const char *why_forbidden(const struct relay *relay, const struct destination *destination,
                                 const struct destination *address)
{
    if (find_allowance(relay->config, address) == LISTED_BY_NAME)
        return NULL;
    const char *kind = address_why_not_public(&address->address);
    if (kind || find_allowance(relay->config, destination) == LISTED_BY_NAME)
        return kind;
    return relay->world.is_own(relay->world.context, &address->address) ? "an address of this host"
                                                                        : NULL;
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
                                 dialing->way == WAY_DIRECT ? dialing->destination.port
                                                            : relay->config->upstream.server.port);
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
    struct error cause;
    fail(&cause, code, "%s%s",
         dialing->way == WAY_DIRECT ? "" : "the upstream proxy is down: ", strerror(code));
    return relay_give_up(relay, id, cause.text);
}

int relay_redial(struct relay *relay, uint32_t id, enum dialing_way way)
{
    close_fd(&relay->tunnel.passages[id].fd);
    relay->dialings[id].way = way;
    relay->dialings[id].tried = 0;
    return dial_next(relay, id, 0);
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
        return relay_give_up(relay, id,
                             found->unanswered ? "the host's name servers give no answer"
                                               : "the name has no address");
    struct error reason = {""};
    for (size_t i = 0; i < found->count; i++) {
        struct destination address;
        destination_from_address(&address, &found->items[i], dialing->destination.port);
        const char *kind = why_forbidden(relay, &dialing->destination, &address);
        if (!kind)
            dialing->addresses.items[dialing->addresses.count++] = address.address;
        else if (!reason.text[0])
            fail(&reason, EACCES, "%s resolves to %s, %s, which is not allowed unless %s is too",
                 dialing->destination.host, address.host, kind, destination_format(&address).text);
    }
    if (dialing->addresses.count == 0)
        return refuse(relay, id, destination_format(&dialing->destination).text, reason.text);
    return dial_next(relay, id, 0);
}

static int begin_dialing(struct relay *relay, uint32_t id)
{
    struct dialing *dialing = &relay->dialings[id];
    const struct destination *destination = &dialing->destination;
    if (upstream_proxy_is_set(&relay->config->upstream) && !is_on_this_side(destination)) {
        dialing->way = WAY_UPSTREAM_TUNNEL;
        dialing->addresses = relay->upstream;
    } else if (destination->kind == DESTINATION_NAME) {
        return relay->world.look_up(relay->world.context, id, destination->host);
    } else {
        dialing->addresses = (struct addresses){.items = {destination->address}, .count = 1};
    }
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
    if (!destination_is_exact(destination) || !find_allowance(relay->config, destination)) {
        fail(&reason, EACCES, "%s is not allowed (--allow)", name.text);
        return refuse(relay, head.id, name.text, reason.text);
    }
    const char *kind = destination->kind == DESTINATION_ADDRESS
                           ? why_forbidden(relay, destination, destination)
                           : NULL;
    if (kind) {
        fail(&reason, EACCES, "%s is %s, which no * covers (--allow)", name.text, kind);
        return refuse(relay, head.id, name.text, reason.text);
    }
    return begin_dialing(relay, head.id);
}

/* The guest has refused it already. Past the cap it is only counted, as a connection would be. */
static int on_name_refused(struct relay *relay, const struct frame *frame)
{
    char name[TUNNEL_MAX_DESTINATION];
    if (!frame_read_text(frame, 0, name, sizeof name))
        return -EPROTO;
    if (++relay->refused_names > relay->config->caps.connections) {
        relay->config->counts.refused++;
        return 0;
    }
    struct error reason;
    fail(&reason, EACCES, "the name %s is not allowed (--allow)", name);
    return relay_count_refusal(relay, name, reason.text);
}

int relay_handle(struct relay *relay, const struct frame *frame)
{
    if (frame->type == FRAME_DONE && relay->finishing && !relay->finished) {
        relay->finished = true;
        return 0;
    }
    TRY(frame->type == FRAME_TUNNEL_CONNECT ? on_connect(relay, frame)
        : frame->type == FRAME_NAME_REFUSED ? on_name_refused(relay, frame)
                                            : tunnel_handle(&relay->tunnel, frame));
    return relay_account(relay);
}

int relay_admit(struct relay *relay, int fd, const struct published_port *port,
                const struct destination *peer)
{
    int id = tunnel_find_free(&relay->tunnel, TUNNEL_GUEST_IDS, TUNNEL_IDS);
    char name[32];
    snprintf(name, sizeof name, peer ? "127.0.0.1:%u" : "port %u", peer ? port->host : port->guest);
    struct error reason;
    if (check_caps(relay, &reason) < 0 || id < 0) {
        close(fd);
        return id < 0 ? id : relay_count_refusal(relay, name, reason.text) ?: relay_account(relay);
    }
    relay->tunnel.passages[id].fd = fd;
    TRY(tell(relay, EVENT_INCOMING, name, peer ? destination_format(peer).text : "service", ""));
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
