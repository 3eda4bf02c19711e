/* The open connections, and what bounds their cost: deadlines, and room for large bodies. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "mayfly/fronts/service/caller.h"
#include "vmm/base/units.h"

#define UPLOAD_BYTES_PER_TENANT (2 * GIB)

struct client {
    TAILQ_ENTRY(client) link;
    struct clients *clients;
    int socket;
    _Atomic int64_t deadline_ns; /* or 0 while it is the service that keeps the client waiting */
    atomic_bool is_idle;         /* it has no request yet that has been let in */
    char tenant[NAME_CAPACITY];  /* of its latest request, under the lock */
    uint64_t upload_bytes;
    bool is_upgraded; /* it has left HTTP, and stays busy with no deadline */
    char *target;     /* of its latest request, as it was sent */
};

struct clients {
    pthread_mutex_t lock;
    TAILQ_HEAD(, client) all; /* oldest first */
    unsigned count;
    unsigned limit;
    int64_t timeout_ns;
};

void clients_init(struct clients *clients, unsigned limit, int64_t timeout_ns);

/* NULL if memory ran out. Near the limit, the oldest idle client makes room. */
struct client *client_add(struct clients *clients, int socket);
void client_remove(struct client *client);

/* Gives the client the timeout from now on, and the time that `bytes` take on a very poor line. */
void client_expect(struct client *client, uint64_t bytes);

/* For `bytes` that have arrived: adds their time, but never past the timeout from now. */
void client_credit(struct client *client, uint64_t bytes);

/* Counts the client's request as the tenant's. False if that has more than its share under way:
 * three times the connections that are left for the others. */
bool client_join(struct client *client, const char *tenant);

/* Sets aside disk for the body that is on its way, or frees it for 0. False if the tenant has too
 * much on its way already. */
bool client_reserve_upload(struct client *client, uint64_t bytes);

/* Hangs up on those that are past their deadline. */
void clients_sweep(struct clients *clients);

bool clients_are_idle(struct clients *clients);
