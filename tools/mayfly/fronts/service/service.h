/* `mayfly serve`: a thread for each connection, a thread for each running job, and the main one for
 * signals and upkeep. */
#pragma once

#include <pthread.h>

#include "mayfly/fronts/service/counters.h"
#include "mayfly/fronts/service/request.h"
#include "mayfly/run/host_watch.h"
#include "mayfly/run/run.h"

/* What the operator asked for. */
struct service_options {
    struct job defaults;
    struct policy policy; /* only its `chosen_path`: service_policy gives the one in force */
    char *socket_path;
    char *listen;
    char *tls_cert;
    char *tls_key;
    char *anonymous; /* the tenant of requests with no token, or NULL */
    bool anonymous_remote;
    struct texts host_names;
    int64_t retention_ns;
    int64_t drain_ns;
    int64_t client_timeout_ns;
    uint64_t slots;        /* or 0 */
    uint64_t memory_bytes; /* or 0 */
    uint64_t overcommit;   /* by which the memory limits of lasting sandboxes are divided */
    uint64_t ready;
    char *e2b_domain; /* or NULL */
    bool e2b_public_ports;
    char *notify, *public_url; /* or NULL */
};

struct service {
    const struct service_options *options;
    const struct places *places;
    const struct isolation *level; /* the default, and the floor */
    struct counters counters;
    int64_t started_ns;     /* on the wall clock */
    atomic_bool is_working; /* from a successful start until draining is over */
    atomic_bool draining;
    atomic_uint bridges; /* that are running; each ends once `stop_fd` is readable */
    int stop_fd;         /* readable once draining is over */

    struct host_watch host;
    struct store *store;
    struct queue *queue;
    struct sandbox_index *sandboxes;
    struct clients *clients;
    struct accounts *accounts;
    struct ready_pool *ready;
    struct hold_listener *hold_listener;

    pthread_mutex_t reservation_lock;
    struct reservation *reservations;
    pthread_mutex_t polled_watch_lock;
    struct polled_watch *polled_watches;
    pthread_mutex_t policy_lock;
    struct shared_policy *policy;

    /* health.c's. */
    _Atomic int64_t next_probe_ns;
    atomic_bool probe_failed;
};

/* The policy in force, which stays valid across a reload until it is released:
 *   CLEANUP(service_policy_release) const struct policy *policy = service_policy(service); */
const struct policy *service_policy(struct service *service);
void service_policy_release(const struct policy **policy);

/* Reads the policy's files again. If that fails, the one in force stays. */
int service_load_policy(struct service *service, struct error *error);

/* Captures output, and has the service's own ceilings. */
struct job_front service_front(struct service *service, const struct policy *policy, int cancel_fd);

/* The service's options for a job, with the caller's tenant. It borrows all, so is never freed. */
struct job service_defaults(const struct service *service, const char *tenant);

struct service_load {
    uint64_t pending_approval, queued, running;
    uint64_t slots;
    uint64_t memory_bytes; /* what the limits of running jobs and of sandboxes may add up to */
    uint64_t memory_taken_bytes;
    uint64_t sandboxes;
    uint64_t ready; /* started sandboxes that wait for a job */
};

struct service_load service_load(struct service *service);

/* Quick. Fails if the service is draining, the level cannot start here, or the database cannot be
 * written. It runs no job: see `errors_in_a_row`. */
int service_check(struct service *service, struct error *error);
