#include "mayfly/fronts/service/clients.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "mayfly/common/lock.h"
#include "vmm/base/io.h"

#define MIN_BYTES_PER_SECOND (4 * KIB)

void clients_init(struct clients *clients, unsigned limit, int64_t timeout_ns)
{
    *clients = (struct clients){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .limit = limit,
        .timeout_ns = timeout_ns,
    };
    TAILQ_INIT(&clients->all);
}

/* Its thread then finds the socket at its end, and tidies up. */
static void hang_up(struct client *client)
{
    client->deadline_ns = 0;
    shutdown(client->socket, SHUT_RDWR);
}

static void make_room(struct clients *clients)
{
    for (struct client *each = TAILQ_FIRST(&clients->all); each; each = TAILQ_NEXT(each, link)) {
        if (each->is_idle && each->deadline_ns) {
            hang_up(each);
            return;
        }
    }
}

struct client *client_add(struct clients *clients, int socket)
{
    struct client *client = malloc(sizeof *client);
    if (!client)
        return NULL;
    *client = (struct client){.clients = clients, .socket = socket, .is_idle = true};
    client_expect(client, 0);
    LOCKED(&clients->lock);
    if (++clients->count > clients->limit / 8 * 7)
        make_room(clients);
    TAILQ_INSERT_TAIL(&clients->all, client, link);
    return client;
}

void client_remove(struct client *client)
{
    struct clients *clients = client->clients;
    LOCKED(&clients->lock);
    TAILQ_REMOVE(&clients->all, client, link);
    clients->count--;
    free(client->target);
    free(client);
}

static int64_t time_for(uint64_t bytes)
{
    return (int64_t)(bytes * (NS_PER_SECOND / MIN_BYTES_PER_SECOND));
}

void client_expect(struct client *client, uint64_t bytes)
{
    client->deadline_ns = monotonic_ns() + client->clients->timeout_ns + time_for(bytes);
}

void client_credit(struct client *client, uint64_t bytes)
{
    int64_t earned = client->deadline_ns + time_for(bytes);
    int64_t max = monotonic_ns() + client->clients->timeout_ns;
    client->deadline_ns = MIN(earned, max);
}

bool client_join(struct client *client, const char *tenant)
{
    struct clients *clients = client->clients;
    LOCKED(&clients->lock);
    snprintf(client->tenant, sizeof client->tenant, "%s", tenant);
    if (clients->count <= clients->limit / 2)
        return true;
    unsigned busy = 0, own = 0;
    for (struct client *each = TAILQ_FIRST(&clients->all); each; each = TAILQ_NEXT(each, link)) {
        if (each->is_idle)
            continue;
        busy++;
        own += strcmp(each->tenant, tenant) == 0;
    }
    return own < 3 * (clients->limit - MIN(busy, clients->limit));
}

bool client_reserve_upload(struct client *client, uint64_t bytes)
{
    struct clients *clients = client->clients;
    LOCKED(&clients->lock);
    client->upload_bytes = 0;
    if (bytes == 0)
        return true;
    uint64_t others = 0;
    for (struct client *each = TAILQ_FIRST(&clients->all); each; each = TAILQ_NEXT(each, link))
        if (each->upload_bytes && strcmp(each->tenant, client->tenant) == 0)
            others += each->upload_bytes;
    if (others > 0 && others + bytes > UPLOAD_BYTES_PER_TENANT)
        return false;
    client->upload_bytes = bytes;
    return true;
}

void clients_sweep(struct clients *clients)
{
    int64_t now = monotonic_ns();
    LOCKED(&clients->lock);
    for (struct client *each = TAILQ_FIRST(&clients->all); each; each = TAILQ_NEXT(each, link)) {
        int64_t deadline = each->deadline_ns;
        if (deadline && deadline < now)
            hang_up(each);
    }
}

bool clients_are_idle(struct clients *clients)
{
    LOCKED(&clients->lock);
    for (struct client *each = TAILQ_FIRST(&clients->all); each; each = TAILQ_NEXT(each, link))
        if (!each->is_idle)
            return false;
    return true;
}
