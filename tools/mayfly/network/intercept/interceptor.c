#include "mayfly/network/intercept/interceptor.h"

#include "mayfly/network/intercept/tls_socket.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define TLS_HANDSHAKE_RECORD 22
#define MAX_UNSENT (64 << 10)
#define ROUNDS_IN_A_TURN 8

#define HANDSHAKE_NS (30 * NS_PER_SECOND)

/* For a client to read the last reply and hang up, and for a server to take a last request. */
#define PARTING_NS (5 * NS_PER_SECOND)

enum interceptor_stage {
    STAGE_SNIFFING,
    STAGE_GREETING_SERVER,
    STAGE_GREETING_CLIENT,
    STAGE_RELAYING,
    STAGE_DONE,
};

struct interceptor {
    const struct signer *signer;
    enum interceptor_stage stage;
    struct tls_socket client, server;
    short handshake_events;
    bool client_has_gone;
    bool has_complained;
    int64_t deadline_ns;
    struct interceptor_surplus taken;
    struct rewriter rewriter;
};

int interceptor_open(struct interceptor **opened, int *fd, const struct rewrite_rules *rules,
                     const struct signer *signer)
{
    int ends[2];
    AUTO_FREE struct interceptor *interceptor = calloc(1, sizeof *interceptor);
    if (!interceptor)
        return -ENOMEM;
    int status = rewriter_open(&interceptor->rewriter, rules);
    if (status == 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0)
        status = -errno;
    if (status != 0) {
        rewriter_free(&interceptor->rewriter);
        return status;
    }
    interceptor->signer = signer;
    interceptor->stage = rules->secret_count > 0 ? STAGE_SNIFFING : STAGE_RELAYING;
    interceptor->server.fd = *fd;
    interceptor->client.fd = ends[0];
    interceptor->deadline_ns = INT64_MAX;
    *fd = ends[1];
    *opened = TAKE(interceptor);
    return 0;
}

static void sniff(struct interceptor *interceptor, bool server_spoke)
{
    struct rewriter *rewriter = &interceptor->rewriter;
    char first = 0;
    if (recv(interceptor->client.fd, &first, 1, MSG_PEEK) < 0 && errno == EAGAIN && !server_spoke)
        return;
    if (first != TLS_HANDSHAKE_RECORD) {
        rewriter->state = REWRITER_RAW;
        interceptor->stage = STAGE_RELAYING;
        return;
    }
    int status =
        tls_socket_connect(&interceptor->server, interceptor->signer, &rewriter->rules.destination);
    interceptor->stage = status < 0 ? STAGE_DONE : STAGE_GREETING_SERVER;
    interceptor->deadline_ns = monotonic_ns() + HANDSHAKE_NS;
}

/* The client gets its handshake even from a server that failed, since it can then be told why. */
static void greet_server(struct interceptor *interceptor)
{
    struct rewriter *rewriter = &interceptor->rewriter;
    const struct destination *destination = &rewriter->rules.destination;
    struct error error;
    int events = tls_socket_shake(&interceptor->server, &error);
    interceptor->handshake_events = (short)events;
    if (events > 0)
        return;
    if (events < 0) {
        fail(&rewriter->complaint, EACCES, "%s cannot be verified, so it gets no request. %s",
             destination_format(destination).text, error.text);
        tls_socket_close(&interceptor->server);
    }
    int status = tls_socket_accept(&interceptor->client, interceptor->signer, destination);
    interceptor->stage = status < 0 ? STAGE_DONE : STAGE_GREETING_CLIENT;
}

static void greet_client(struct interceptor *interceptor)
{
    struct rewriter *rewriter = &interceptor->rewriter;
    struct error error;
    int events = tls_socket_shake(&interceptor->client, &error);
    interceptor->handshake_events = (short)events;
    if (events > 0)
        return;
    if (events < 0 && !rewriter->complaint.text[0])
        fail(&rewriter->complaint, EPROTO,
             "%s has a secret, so its client must trust " GUEST_AUTHORITY_FILE
             " and speak HTTP/1.1, and this one broke off its TLS",
             destination_format(&rewriter->rules.destination).text);
    interceptor->stage = events < 0 ? STAGE_DONE : STAGE_RELAYING;
    interceptor->deadline_ns = INT64_MAX;
}

static bool reads_client(const struct interceptor *interceptor)
{
    const struct rewriter *rewriter = &interceptor->rewriter;
    return !interceptor->client.has_ended && rewriter->from_client.size == 0 &&
           rewriter->to_server.size < MAX_UNSENT;
}

static bool reads_server(const struct interceptor *interceptor)
{
    const struct rewriter *rewriter = &interceptor->rewriter;
    return !interceptor->server.has_ended && !rewriter_is_over(rewriter) &&
           rewriter->to_client.size < MAX_UNSENT;
}

static bool client_has_said_all(const struct interceptor *interceptor)
{
    return interceptor->client.has_ended && interceptor->rewriter.from_client.size == 0;
}

/* Returns whether anything came. */
static bool read_and_rewrite(struct interceptor *interceptor)
{
    struct rewriter *rewriter = &interceptor->rewriter;
    bool client_spoke =
        reads_client(interceptor) && tls_socket_read(&interceptor->client, &rewriter->from_client);
    bool server_spoke =
        reads_server(interceptor) && tls_socket_read(&interceptor->server, &rewriter->from_server);
    rewriter_run(rewriter);
    if (server_spoke && interceptor->server.is_cut && !rewriter_is_over(rewriter))
        rewriter->state = REWRITER_CUT;
    else if (server_spoke && interceptor->server.has_ended)
        rewriter_end_server(rewriter);
    return client_spoke || server_spoke;
}

static void part_soon(struct interceptor *interceptor)
{
    interceptor->deadline_ns = MIN(interceptor->deadline_ns, monotonic_ns() + PARTING_NS);
}

static void write_out(struct interceptor *interceptor)
{
    struct rewriter *rewriter = &interceptor->rewriter;
    if (rewriter_is_over(rewriter)) {
        /* Closing with the client's input unread would take the last reply from it. */
        bytes_drop(&rewriter->from_client, rewriter->from_client.size);
        tls_socket_close(&interceptor->server);
    }
    tls_socket_write(&interceptor->server, &rewriter->to_server);
    tls_socket_write(&interceptor->client, &rewriter->to_client);
    if (client_has_said_all(interceptor) && rewriter->to_server.size == 0)
        tls_socket_shut(&interceptor->server, true);
    if (rewriter_is_over(rewriter) && rewriter->to_client.size == 0)
        tls_socket_shut(&interceptor->client, rewriter->state == REWRITER_ENDED);
}

static void relay(struct interceptor *interceptor)
{
    bool has_heard = true;
    for (int round = 0; round < ROUNDS_IN_A_TURN && has_heard; round++) {
        has_heard = read_and_rewrite(interceptor);
        write_out(interceptor);
    }
    if (interceptor->client.is_shut || interceptor->client_has_gone)
        part_soon(interceptor);
    if ((interceptor->client.is_shut || interceptor->client_has_gone) &&
        interceptor_has_delivered(interceptor))
        interceptor->stage = STAGE_DONE;
}

static struct pollfd watch_socket(const struct tls_socket *socket, bool reads, bool writes)
{
    short events = (reads ? POLLIN : 0) | (writes && !socket->is_shut ? POLLOUT : 0);
    return (struct pollfd){.fd = events ? socket->fd : -1, .events = events};
}

int64_t interceptor_watch(const struct interceptor *interceptor, struct pollfd watched[2])
{
    const struct rewriter *rewriter = &interceptor->rewriter;
    const struct tls_socket *client = &interceptor->client, *server = &interceptor->server;
    enum interceptor_stage stage = interceptor->stage;
    if (stage == STAGE_RELAYING) {
        watched[0] = watch_socket(client, reads_client(interceptor),
                                  rewriter->to_client.size > 0 || rewriter_is_over(rewriter));
        watched[1] = watch_socket(server, reads_server(interceptor),
                                  rewriter->to_server.size > 0 || client_has_said_all(interceptor));
    } else {
        watched[0] = watch_socket(client, stage == STAGE_SNIFFING, false);
        watched[1] = watch_socket(server, stage == STAGE_SNIFFING, false);
    }
    if (stage == STAGE_GREETING_SERVER || stage == STAGE_GREETING_CLIENT)
        watched[stage == STAGE_GREETING_SERVER] =
            (struct pollfd){(stage == STAGE_GREETING_SERVER ? server : client)->fd,
                            interceptor->handshake_events, 0};
    /* poll tells of a hang-up unasked. */
    if (!interceptor->client_has_gone)
        watched[0].fd = client->fd;
    return interceptor->deadline_ns;
}

bool interceptor_serve(struct interceptor *interceptor, const struct pollfd watched[2])
{
    int64_t now = monotonic_ns();
    if (!watched[0].revents && !watched[1].revents)
        return now < interceptor->deadline_ns;
    interceptor->client_has_gone |= (watched[0].revents & (POLLHUP | POLLERR)) != 0;
    if (interceptor->stage == STAGE_SNIFFING)
        sniff(interceptor, watched[1].revents);
    if (interceptor->stage == STAGE_GREETING_SERVER)
        greet_server(interceptor);
    if (interceptor->stage == STAGE_GREETING_CLIENT)
        greet_client(interceptor);
    if (interceptor->stage == STAGE_RELAYING)
        relay(interceptor);
    else if (interceptor->client_has_gone)
        return false;
    return interceptor->stage != STAGE_DONE && now < interceptor->deadline_ns;
}

const char *interceptor_take_complaint(struct interceptor *interceptor,
                                       struct destination_text *destination)
{
    const struct rewriter *rewriter = &interceptor->rewriter;
    if (interceptor->has_complained || !rewriter->complaint.text[0])
        return NULL;
    interceptor->has_complained = true;
    *destination = destination_format(&rewriter->rules.destination);
    return rewriter->complaint.text;
}

static uint64_t take_excess(uint64_t outer, uint64_t inner, uint64_t *taken)
{
    uint64_t excess = outer > inner + *taken ? outer - inner - *taken : 0;
    *taken += excess;
    return excess;
}

struct interceptor_surplus interceptor_take_surplus(struct interceptor *interceptor)
{
    const struct tls_socket *client = &interceptor->client, *server = &interceptor->server;
    struct interceptor_surplus *taken = &interceptor->taken;
    uint64_t on_its_way = interceptor->rewriter.to_client.size;
    return (struct interceptor_surplus){
        take_excess(server->bytes_written, client->bytes_read, &taken->sent),
        take_excess(server->bytes_read, client->bytes_written + on_its_way, &taken->received)};
}

bool interceptor_has_delivered(const struct interceptor *interceptor)
{
    return client_has_said_all(interceptor) && interceptor->rewriter.to_server.size == 0;
}

void interceptor_close(struct interceptor **closed)
{
    AUTO_FREE struct interceptor *interceptor = TAKE(*closed);
    if (!interceptor)
        return;
    tls_socket_close(&interceptor->client);
    tls_socket_close(&interceptor->server);
    rewriter_free(&interceptor->rewriter);
}
