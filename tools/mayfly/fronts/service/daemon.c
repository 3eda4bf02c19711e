#include "mayfly/fronts/service/daemon.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "mayfly/command/signals.h"
#include "mayfly/common/files.h"
#include "mayfly/common/json.h"
#include "mayfly/common/version.h"
#include "mayfly/fronts/service/clients.h"
#include "mayfly/fronts/service/e2b/e2b.h"
#include "mayfly/fronts/service/http.h"
#include "mayfly/fronts/service/listener.h"
#include "mayfly/fronts/service/log.h"
#include "mayfly/fronts/service/notices.h"
#include "mayfly/fronts/service/sandbox_index.h"
#include "mayfly/fronts/service/upkeep.h"
#include "mayfly/fronts/service/worker.h"
#include "mayfly/run/capacity.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define SOCKET_NAME "mayfly.sock"
#define MAX_CLIENTS 4096
#define MAX_DESCRIPTORS 65536
#define DESCRIPTORS_PER_CLIENT 6 /* leaves a third for jobs */
#define TICK_MS 250
#define STOPPING_TICK_MS 20
#define FAREWELL_NS (2 * NS_PER_SECOND)

struct daemon {
    struct service service;
    struct store store;
    struct clients clients;
    struct accounts accounts;
    struct upkeep upkeep;
    int lock_fd;
    int signal_fd;
    struct path socket_path; /* each empty unless it is listened on */
    struct path address;
    struct tls_identity tls;
    struct http_server servers[2];
};

static int take_lock(struct daemon *daemon, struct error *error)
{
    const struct places *places = daemon->service.places;
    AUTO_CLOSE int folder = places_open_state(places, SERVICE_FOLDER, error);
    TRY(folder);
    /* A daemon that was just killed may take a moment to let go. */
    for (int tries = 20; (daemon->lock_fd = lock_file_try(folder, "daemon.lock")) == -EWOULDBLOCK;
         tries--) {
        if (tries == 0)
            return fail(error, EBUSY,
                        "another `mayfly serve` is using %s: stop it, or set MAYFLY_HOME",
                        places->state.text);
        poll(NULL, 0, 50);
    }
    errno = -daemon->lock_fd;
    return daemon->lock_fd < 0 ? fail_errno(error, "cannot lock %s", places->state.text) : 0;
}

static unsigned raise_descriptor_limit(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = MAX(limit.rlim_cur, MIN(limit.rlim_max, MAX_DESCRIPTORS));
    setrlimit(RLIMIT_NOFILE, &limit);
    return (unsigned)MIN(limit.rlim_cur / DESCRIPTORS_PER_CLIENT, MAX_CLIENTS);
}

static int open_queue(struct service *service, struct error *error)
{
    const struct service_options *options = service->options;
    /* With tiny jobs in mind it gives a slot for each CPU: the queue counts memory job by job. */
    struct limits tiny = {.memory_bytes = 1, .cpus = options->defaults.limits.cpus};
    struct capacity capacity = capacity_find(options->slots, &tiny);
    service->queue = queue_create(service, worker_run, capacity.slots,
                                  options->memory_bytes ?: capacity.memory_bytes / OVERCOMMIT);
    service->stop_fd = eventfd(0, EFD_CLOEXEC);
    service->sandboxes = sandbox_index_create(service->places, &service->store->ledgers);
    bool is_whole = service->queue && service->sandboxes && service->stop_fd >= 0;
    return is_whole ? 0 : fail_errno(error, "cannot start the queue");
}

static int read_pem(const char *path, struct bytes *text, struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    int status = fd < 0 ? -errno : bytes_read(text, fd, MIB) ?: bytes_append(text, "", 0);
    return status < 0 ? fail(error, -status, "cannot read %s: %s", path, strerror(-status)) : 0;
}

static int open_unix(struct daemon *daemon, struct error *error)
{
    const char *asked = daemon->service.options->socket_path;
    struct path path;
    TRY(asked ? path_format(&path, error, "%s", asked)
              : path_format(&path, error, "%s/" SOCKET_NAME, daemon->service.places->state.text));
    int fd = listener_open_unix(path.text, error);
    if (fd >= 0)
        daemon->socket_path = path;
    return fd;
}

static int start_listening(struct daemon *daemon, struct error *error)
{
    struct service *service = &daemon->service;
    const struct service_options *options = service->options;
    AUTO_CLOSE int local = -1, tcp = -1;
    if (options->tls_cert)
        TRY(read_pem(options->tls_cert, &daemon->tls.certificate, error)
                ?: read_pem(options->tls_key, &daemon->tls.key, error));
    if (options->listen)
        TRY(tcp = listener_open_tcp(options->listen, &daemon->address, error));
    if (options->socket_path || !options->listen)
        TRY(local = open_unix(daemon, error));
    if (tcp >= 0)
        TRY(http_start(&daemon->servers[0], service, take_fd(&tcp), &daemon->tls, error));
    return local < 0 ? 0 : http_start(&daemon->servers[1], service, take_fd(&local), NULL, error);
}

static int announce(struct daemon *daemon, struct error *error)
{
    struct service *service = &daemon->service;
    const char *path = daemon->socket_path.text, *address = daemon->address.text;
    struct path url = {""};
    if (address[0])
        TRY(path_format(&url, error, "%s://%s", service->options->tls_cert ? "https" : "http",
                        address));
    TRY(notices_start(service, service->options->public_url ?: url.text, error));
    struct service_load load = queue_load(service->queue);
    log_event("info", "listening",
              json_pack("{so* so* ss ss sI sI sI}", "socket",
                        path[0] ? json_text(path, strlen(path)) : NULL, "url",
                        address[0] ? json_string(url.text) : NULL, "version", MAYFLY_VERSION,
                        "isolation", service->level->name, "slots", (json_int_t)load.slots,
                        "memory_bytes", (json_int_t)load.memory_bytes, "unfinished_jobs",
                        (json_int_t)load.queued + (json_int_t)load.pending_approval));
    return 0;
}

static int start(struct daemon *daemon, struct error *error)
{
    struct service *service = &daemon->service;
    const struct service_options *options = service->options;
    signal(SIGHUP, SIG_DFL); /* it is for reloading, under nohup too */
    TRY(daemon->signal_fd = signals_watch(error));
    TRY(isolation_find(options->defaults.isolation, &service->level, error));
    host_watch_trust(&service->host, service->level);
    TRY(service_load_policy(service, error));
    TRY(service_check(service, error));
    TRY(notices_open(service, error));
    TRY(take_lock(daemon, error));
    TRY(store_open(&daemon->store, service->places, error));
    TRY(job_store_prepare(&daemon->store, error));
    store_maintain(&daemon->store);
    clients_init(&daemon->clients, raise_descriptor_limit(), options->client_timeout_ns);
    TRY(open_queue(service, error));
    TRY(accounts_open(&daemon->accounts, service->places, queue_load(service->queue).slots, error));
    /* Even for none, or each job with cases would open a pool of its own. */
    TRY(ready_pool_open(&service->ready, (unsigned)options->ready, error));
    TRY(worker_recover(service, error));
    TRY(start_listening(daemon, error));
    TRY(announce(daemon, error));
    service->is_working = true;
    return 0;
}

static void reload(struct service *service)
{
    struct error error;
    if (service_load_policy(service, &error) < 0) {
        service->counters.policy_reload_failures++;
        fail_within(&error, 0, "the earlier policy stays in force");
        log_failure("policy_reload_failed", error.text);
        return;
    }
    service->counters.policy_reloads++;
    CLEANUP(service_policy_release) const struct policy *policy = service_policy(service);
    log_event(
        "info", "policy_reloaded",
        json_pack("{ss?}", "policy_hash", policy->digest.text[0] ? policy->digest.text : NULL));
}

/* Returns false if a signal asks the service to stop. */
static bool tick(struct daemon *daemon, int timeout_ms)
{
    upkeep_run(&daemon->upkeep, &daemon->service);
    poll(&(struct pollfd){.fd = daemon->signal_fd, .events = POLLIN}, 1, timeout_ms);
    int signal = signals_take(daemon->signal_fd);
    if (signal == SIGHUP)
        reload(&daemon->service);
    return signal == 0 || signal == SIGHUP;
}

static void drain(struct daemon *daemon)
{
    struct service *service = &daemon->service;
    service->draining = true;
    log_event("info", "draining",
              json_pack("{sI}", "running", (json_int_t)queue_load(service->queue).running));
    int64_t began_ns = monotonic_ns();
    while (queue_has_workers(service->queue) &&
           monotonic_ns() - began_ns < service->options->drain_ns && tick(daemon, STOPPING_TICK_MS))
        continue;
}

static void stop(struct daemon *daemon)
{
    struct service *service = &daemon->service;
    service->is_working = false;
    if (service->queue && service->stop_fd >= 0) {
        eventfd_write(service->stop_fd, 1);
        for (queue_interrupt(service->queue); queue_has_workers(service->queue);)
            poll(NULL, 0, STOPPING_TICK_MS);
        /* Those who waited are being told how things stand. */
        for (int64_t end_ns = monotonic_ns() + FAREWELL_NS;
             !clients_are_idle(&daemon->clients) && monotonic_ns() < end_ns;)
            poll(NULL, 0, STOPPING_TICK_MS);
    }
    while (service->bridges > 0)
        poll(NULL, 0, STOPPING_TICK_MS);
    if (daemon->socket_path.text[0])
        unlink(daemon->socket_path.text);
    for (size_t i = 0; i < ARRAY_LENGTH(daemon->servers); i++)
        http_stop(&daemon->servers[i]);
    queue_destroy(service->queue);
    accounts_close(&daemon->accounts);
    e2b_drop_watches(service, INT64_MAX);
    sandbox_index_destroy(service->sandboxes);
    ready_pool_close(&service->ready);
    store_close(&daemon->store);
    service_policy_release(&(const struct policy *){(struct policy *)service->policy});
    bytes_free(&daemon->tls.certificate);
    bytes_free(&daemon->tls.key);
    close_fd(&service->stop_fd);
    close_fd(&daemon->signal_fd);
    close_fd(&daemon->lock_fd);
}

int daemon_run(const struct service_options *options, const struct places *places,
               struct error *error)
{
    CLEANUP(stop)
    struct daemon daemon = {
        .service = {.options = options,
                    .places = places,
                    .started_ns = realtime_ns(),
                    .stop_fd = -1,
                    .store = &daemon.store,
                    .clients = &daemon.clients,
                    .accounts = &daemon.accounts,
                    .reservation_lock = PTHREAD_MUTEX_INITIALIZER,
                    .policy_lock = PTHREAD_MUTEX_INITIALIZER},
        .accounts = ACCOUNTS_NONE,
        .lock_fd = -1,
        .signal_fd = -1,
    };
    TRY(start(&daemon, error));
    while (tick(&daemon, TICK_MS))
        continue;
    drain(&daemon);
    return 0;
}
