/* A hostile guest against the proxy's relay. The world is a mock: a "connection" is a socket pair.
 * Whatever the guest sends, only what is allowed is looked up or dialed, and the caps hold. */
#include <assert.h>
#include <string.h>
#include <sys/socket.h>

#include "mayfly/job/address.h"
#include "mayfly/network/proxy/relay.h"
#include "tests/fuzz/choices.h"
#include "vmm/base/cleanup.h"

#define IDS 4
#define OWN "203.0.113.2"

static const char *const allowed[] = {"a.test:1", "*.b.test:1", "127.0.0.1:2", "*:3"};
static const char *const asked[] = {"a.test:1", "X.b.test.:1",   "0x7f.1:2",
                                    "b.test:1", "127.0.0.1:1",   "*.b.test:1",
                                    "c.test:3", "203.0.113.2:3", "*:3"};
static const char *const resolved[] = {"203.0.113.1:1", "203.0.113.2:1", "127.0.0.1:1",
                                       "[64:ff9b::a00:1]:1"};

struct mock {
    struct relay relay;
    bool is_looking_up[TUNNEL_GUEST_IDS];
    bool is_on_record;
    int far_end; /* of the latest connection */
};

static struct destination parsed(const char *text)
{
    struct destination destination;
    struct error error;
    if (destination_parse(&destination, text, &error) < 0)
        abort();
    return destination;
}

static int tell(void *context, const struct proxy_event *event)
{
    ((struct mock *)context)->is_on_record = event->kind == EVENT_ALLOWED;
    return 0;
}

static int look_up(void *context, uint32_t id, const char *name)
{
    struct mock *mock = context;
    size_t length = strlen(name);
    assert(mock->relay.dialings[id].destination.port == 3 || strcmp(name, "a.test") == 0 ||
           (length > 7 && !strcmp(name + length - 7, ".b.test")));
    assert(strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.") == length);
    assert(!mock->is_looking_up[id]);
    mock->is_looking_up[id] = true;
    return 0;
}

static int open_pair(struct mock *mock)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0)
        abort();
    close_fd(&mock->far_end);
    mock->far_end = ends[1];
    return ends[0];
}

static int dial(void *context, const struct destination *address)
{
    struct mock *mock = context;
    struct destination_text name = destination_format(address);
    if (address->port == 3)
        assert(!address_why_not_public(&address->address) && strcmp(address->host, OWN) != 0);
    else
        assert(strcmp(name.text, resolved[0]) == 0 || strcmp(name.text, resolved[1]) == 0 ||
               strcmp(name.text, allowed[2]) == 0);
    assert(mock->is_on_record);
    mock->is_on_record = false;
    return open_pair(mock);
}

static bool is_own(void *context, const struct in6_addr *address)
{
    (void)context;
    const struct destination own = parsed(OWN ":1");
    return IN6_ARE_ADDR_EQUAL(address, &own.address);
}

static int send_frame(struct relay *relay, struct state_reader *input, uint32_t type, uint32_t id)
{
    static uint8_t payload[FRAME_MAX_PAYLOAD];
    struct frame_tunnel head = {(uint32_t)mostly(input, id), (uint32_t)mostly(input, 1)};
    size_t size = type == FRAME_TUNNEL_DATA ? 1 + 500 * (size_t)choose(input, 256) : 0;
    if (type == FRAME_TUNNEL_CONNECT) {
        size_t noise = one_in(input, 3) ? choose(input, 300) : 0;
        while (size < noise && (payload[sizeof head + size] = state_get_u8(input)) != '\n')
            size++;
        const char *text = one_in(input, 8) ? "" : asked[choose(input, ARRAY_LENGTH(asked))];
        size = (size_t)((uint8_t *)stpcpy((char *)payload + sizeof head + size, text) - payload) -
               sizeof head;
    }
    memcpy(payload, &head, sizeof head);
    size = mostly(input, sizeof head + size) % sizeof payload;
    return relay_handle(relay, &(struct frame){(uint32_t)mostly(input, type), size, payload});
}

/* Whatever the proxy is waiting for on this id happens. */
static int move_on(struct mock *mock, struct state_reader *input, uint32_t id)
{
    struct relay *relay = &mock->relay;
    enum passage_state state = relay->tunnel.passages[id].state;
    if (state == PASSAGE_OPEN)
        return tunnel_serve(&relay->tunnel, id);
    if (state != PASSAGE_OPENING)
        return 0;
    if (!mock->is_looking_up[id])
        return relay_dialed(relay, id, one_in(input, 4) ? ECONNREFUSED : 0);
    mock->is_looking_up[id] = false;
    struct addresses found = {.count = (choose(input, 4) + 1) % 4};
    for (size_t i = 0; i < found.count; i++)
        found.items[i] = parsed(resolved[choose(input, ARRAY_LENGTH(resolved))]).address;
    return relay_resolved(relay, id, &found);
}

static int step(struct mock *mock, struct state_reader *input)
{
    struct relay *relay = &mock->relay;
    uint32_t id = choose(input, IDS) + (one_in(input, 8) ? TUNNEL_GUEST_IDS : 0);
    enum passage_state state = relay->tunnel.passages[id].state;
    bool breaks_turn = one_in(input, 64);
    if (state == PASSAGE_FREE && id >= TUNNEL_GUEST_IDS && !breaks_turn) {
        struct destination peer = parsed("127.0.0.1:9");
        return relay_admit(relay, open_pair(mock), &(struct published_port){1, 1}, &peer);
    }
    if (one_in(input, 32))
        return send_frame(relay, input, FRAME_NAME_REFUSED, id);
    if ((state == PASSAGE_FREE) != breaks_turn)
        return send_frame(relay, input, FRAME_TUNNEL_CONNECT, id);
    if (!breaks_turn && (state == PASSAGE_OPENING || one_in(input, 3))) {
        send(mock->far_end, "reply", 5, MSG_NOSIGNAL);
        return move_on(mock, input, id);
    }
    return send_frame(relay, input, FRAME_TUNNEL_DATA + choose(input, 8) % 5 % 4, id);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct state_reader input = {.data = data, .size = size};
    static struct proxy_config config;
    config.caps =
        (struct network_caps){one_in(&input, 4) ? 3 : 100, one_in(&input, 4) ? 9 : 1 << 24};
    config.counts = (struct traffic_counts){0};
    for (config.allowed_count = 0; config.allowed_count < ARRAY_LENGTH(allowed);
         config.allowed_count++)
        config.allowed[config.allowed_count] = parsed(allowed[config.allowed_count]);

    CLEANUP(channel_close) struct channel channel = {.fd = -1};
    struct mock mock = {.far_end = -1};
    relay_init(&mock.relay, &config, &channel,
               &(struct relay_world){&mock, tell, look_up, dial, is_own});
    int status = 0;
    for (size_t steps = 0; steps < size / 4 && status == 0; steps++)
        status = step(&mock, &input) ?: relay_account(&mock.relay);
    assert(status == 0 || status == -EPROTO);
    assert(config.counts.connections <= config.caps.connections);
    assert(config.counts.bytes_sent + config.counts.bytes_received <= config.caps.bytes);
    tunnel_free(&mock.relay.tunnel);
    close_fd(&mock.far_end);
    return 0;
}
