#include "mayfly/network/proxy/dialer.h"

#include <netinet/tcp.h>
#include <string.h>

#include "mayfly/network/proxy/upstream.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define HTTP_PORT 80
#define HTTPS_PORT 443
#define UPSTREAM_ANSWER_NS (60 * NS_PER_SECOND)

void dialer_send_without_delay(int fd)
{
    const int on = 1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

int dialer_connect(const struct destination *to)
{
    bool is_v4 = IN6_IS_ADDR_V4MAPPED(&to->address);
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(to->port)};
    struct sockaddr_in6 v6 = {
        .sin6_family = AF_INET6, .sin6_port = htons(to->port), .sin6_addr = to->address};
    memcpy(&v4.sin_addr, to->address.s6_addr + 12, sizeof v4.sin_addr);
    AUTO_CLOSE int fd = socket(is_v4 ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -errno;
    dialer_send_without_delay(fd);
    int status = is_v4 ? connect(fd, &v4, sizeof v4) : connect(fd, &v6, sizeof v6);
    return status < 0 && errno != EINPROGRESS ? -errno : take_fd(&fd);
}

static bool is_for(const struct proxy_secret *secret, const struct destination *destination)
{
    for (size_t i = 0; i < secret->destination_count; i++)
        if (destination_covers(&secret->destinations[i], destination))
            return true;
    return false;
}

static struct rewrite_rules rules_for(const struct proxy_config *config,
                                      const struct dialing *dialing)
{
    struct rewrite_rules rules = {.destination = dialing->destination};
    if (dialing->way == WAY_UPSTREAM_REQUESTS)
        rules.upstream = &config->upstream;
    for (size_t i = 0; i < config->secret_count && !rules.upstream; i++)
        if (is_for(&config->secrets[i], &dialing->destination))
            rules.secrets[rules.secret_count++] = &config->secrets[i];
    return rules;
}

static int join(struct dialer *dialer, struct relay *relay, uint32_t id)
{
    const struct rewrite_rules rules = rules_for(relay->config, &relay->dialings[id]);
    if (!rules.upstream && rules.secret_count == 0)
        return relay_dialed(relay, id, 0);
    size_t place = 0;
    while (place < MAX_INTERCEPTORS && dialer->interceptors[place])
        place++;
    int status = place == MAX_INTERCEPTORS
                     ? -EMFILE
                     : interceptor_open(&dialer->interceptors[place],
                                        &relay->tunnel.passages[id].fd, &rules, &dialer->signer);
    return status < 0 ? relay_give_up(relay, id, strerror(-status)) : relay_dialed(relay, id, 0);
}

static int ask_upstream(struct dialer *dialer, struct relay *relay, uint32_t id)
{
    struct dialing *dialing = &relay->dialings[id];
    int status = upstream_ask(relay->tunnel.passages[id].fd, &relay->config->upstream,
                              &dialing->destination);
    if (status < 0)
        return relay_dialed(relay, id, -status);
    dialing->deadline_ns = monotonic_ns() + UPSTREAM_ANSWER_NS;
    return (dialer->answers[id] = calloc(1, sizeof *dialer->answers[id])) ? 0 : -ENOMEM;
}

/* Many proxies take CONNECT only for port 443, and want plain HTTP as requests of their own. */
static int take_refusal(struct relay *relay, uint32_t id, int status)
{
    if (status == 407 || status == 401)
        return relay_give_up(relay, id,
                             relay->config->upstream.login[0]
                                 ? "the upstream proxy does not accept the user and password"
                                 : "the upstream proxy wants a user and password");
    uint16_t port = relay->dialings[id].destination.port;
    if (status > 0 && status < 500 && port == HTTP_PORT)
        return relay_redial(relay, id, WAY_UPSTREAM_REQUESTS);
    struct error cause;
    if (status > 0)
        fail(&cause, EIO, "the upstream proxy at port %u answered with status %d%s",
             relay->config->upstream.server.port, status,
             status == 403 && port != HTTPS_PORT ? ": many allow only ports 80 and 443" : "");
    else
        fail(&cause, EIO, "the upstream proxy gave no answer in HTTP: %s", strerror(-status));
    return relay_give_up(relay, id, cause.text);
}

static int hear_upstream(struct dialer *dialer, struct relay *relay, uint32_t id, bool is_late)
{
    int status = upstream_read_answer(relay->tunnel.passages[id].fd, dialer->answers[id])
                     ?: is_late ? -ETIMEDOUT
                                : 0;
    if (status == 0)
        return 0;
    http_reader_free(dialer->answers[id]);
    free(TAKE(dialer->answers[id]));
    return status / 100 == 2 ? join(dialer, relay, id) : take_refusal(relay, id, status);
}

struct pollfd dialer_watch(const struct dialer *dialer, const struct relay *relay, uint32_t id)
{
    return (struct pollfd){relay->tunnel.passages[id].fd, dialer->answers[id] ? POLLIN : POLLOUT,
                           0};
}

int dialer_serve(struct dialer *dialer, struct relay *relay, uint32_t id, bool is_ready)
{
    const struct dialing *dialing = &relay->dialings[id];
    bool is_late = monotonic_ns() >= dialing->deadline_ns;
    if (!is_ready && !is_late)
        return 0;
    if (dialer->answers[id])
        return hear_upstream(dialer, relay, id, is_late);
    int code = ETIMEDOUT;
    if (is_ready)
        getsockopt(relay->tunnel.passages[id].fd, SOL_SOCKET, SO_ERROR, &code,
                   &(socklen_t){sizeof code});
    if (code != 0)
        return relay_dialed(relay, id, code);
    return (dialing->way == WAY_UPSTREAM_TUNNEL ? ask_upstream : join)(dialer, relay, id);
}
