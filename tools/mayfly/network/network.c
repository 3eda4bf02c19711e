#include "mayfly/network/network.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "mayfly/agent/link.h"
#include "mayfly/common/program.h"
#include "mayfly/network/owner.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define DEFAULT_CONNECTIONS 10000
#define DEFAULT_BYTES (4 * GIB)
#define FINISH_MS 5000

#define TEXT_OF(number) #number
#define PROXY_URL_AT(port) "http://" GUEST_PROXY_ADDRESS ":" TEXT_OF(port)
#define PROXY_URL PROXY_URL_AT(GUEST_PROXY_PORT)
#define OWN_HOSTS "localhost,127.0.0.1,::1," HOST_NAME

_Static_assert(MAX_DESTINATIONS <= TUNNEL_MAX_ROUTES, "each destination can have a route");

int network_assign_variables(struct texts *env)
{
    static const char *const variables[] = {
        "http_proxy=" PROXY_URL,  "HTTP_PROXY=" PROXY_URL, "https_proxy=" PROXY_URL,
        "HTTPS_PROXY=" PROXY_URL, "no_proxy=" OWN_HOSTS,   "NO_PROXY=" OWN_HOSTS,
        "NODE_USE_ENV_PROXY=1",
    };
    for (size_t i = 0; i < ARRAY_LENGTH(variables); i++)
        TRY(texts_assign(env, variables[i]));
    return 0;
}

/* If the proxy has ended, its last event says why. */
static void hand_over(const struct network *network, int fd)
{
    if (send_with_fds(network->control, &(char){PROXY_TAKE}, 1, &fd, 1) < 0)
        shutdown(network->control, SHUT_WR);
}

static int send_config(struct network *network, const struct network_request *request,
                       struct error *error)
{
    AUTO_CLOSE int file = memfd_create("mayfly-proxy", MFD_CLOEXEC);
    struct proxy_config *config = MAP_FAILED;
    if (file >= 0 && ftruncate(file, sizeof *config) == 0)
        config = mmap(NULL, sizeof *config, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (config == MAP_FAILED)
        return fail_errno(error, "cannot write the config for the network's proxy");
    network->config = config;
    config->version = PROXY_VERSION;
    config->caps = network_caps_with_defaults(request->caps);
    config->published = *request->published;
    config->allowed_count = MIN(request->allow->count, MAX_DESTINATIONS);
    for (size_t i = 0; i < config->allowed_count; i++)
        TRY(destination_parse(&config->allowed[i], request->allow->items[i], error));
    hand_over(network, file);
    return 0;
}

static int start_proxy(struct network *network, const struct network_request *request,
                       struct error *error)
{
    struct path program;
    TRY(path_format(&program, error, "%s/" PROXY_PROGRAM, request->subject.places->library.text));
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "cannot start the network's proxy");
    network->control = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    int status = program_start_on_socket(program.text, theirs, PROGRAM_OWN_SESSION | PROGRAM_BARE,
                                         &network->pid);
    if (status < 0)
        return fail(error, -status, "cannot start %s: %s; run `make`, or install Mayfly again",
                    program.text, strerror(-status));
    return send_config(network, request, error);
}

static int publish(const struct network *network, uint16_t port, struct result *result)
{
    const int on = 1;
    const struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0 ||
        bind(fd, &address, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0)
        return result_fail(result, fd < 0 ? VERDICT_ERROR : VERDICT_INVALID,
                           "cannot publish on 127.0.0.1:%u: %s; give -p another HOSTPORT", port,
                           strerror(errno));
    hand_over(network, fd);
    return 0;
}

static int set_up_guest(const struct texts *allow, struct link *link)
{
    AUTO_FREE struct frame_route *routes = calloc(allow->count + 1, sizeof *routes);
    if (!routes)
        return result_blame(link->result, VERDICT_ERROR, -ENOMEM);
    size_t count = 0;
    for (size_t i = 0; i < allow->count; i++) {
        struct destination destination;
        struct error unused;
        if (destination_parse(&destination, allow->items[i], &unused) < 0 ||
            destination.kind == DESTINATION_DOMAIN)
            continue;
        routes[count].port = destination.port;
        memcpy(routes[count++].host, destination.host, sizeof routes->host);
    }
    TRY(link_send(link, FRAME_NETWORK, routes, count * sizeof *routes));
    return link_expect(link, FRAME_DONE);
}

static void *take_events(void *argument)
{
    struct network *network = argument;
    while (events_take(network) >= 0)
        continue;
    /* Nothing more could be recorded, so nothing more may happen. */
    shutdown(network->control, SHUT_RDWR);
    return NULL;
}

static int await_proxy(struct network *network, struct result *result)
{
    if (events_take(network) != EVENT_READY)
        return result_fail(result, VERDICT_ERROR, "%s",
                           network->cause.text[0] ? network->cause.text
                                                  : "the network's proxy ended as it started");
    sigset_t all;
    sigfillset(&all);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &all);
    int code = pthread_create(&network->thread, &attributes, take_events, network);
    pthread_attr_destroy(&attributes);
    network->has_thread = code == 0;
    return code ? result_fail(result, VERDICT_ERROR, "cannot start a thread: %s", strerror(code))
                : 0;
}

int network_open(struct network **opened, const struct network_request *request,
                 struct sandbox *sandbox, int cancel_fd, int64_t timeout_ns, struct result *result)
{
    struct network *network = *opened = malloc(sizeof *network);
    if (!network)
        return result_blame(result, VERDICT_ERROR, -ENOMEM);
    *network = (struct network){
        .subject = request->subject, .control = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
    CLEANUP(link_close) struct link link = LINK_CLOSED;
    int status =
        result_blame(result, VERDICT_ERROR, start_proxy(network, request, &result->message));
    for (size_t i = 0; i < request->published->count && status == 0; i++)
        status = publish(network, request->published->items[i].host, result);
    status = status ?: sandbox_open_link(sandbox, &link, cancel_fd, timeout_ns, result);
    status = status ?: set_up_guest(request->allow, &link);
    if (status == 0) {
        hand_over(network, link.channel.fd);
        status = await_proxy(network, result);
    }
    if (status < 0)
        network_close(opened, result);
    return status;
}

void network_read_traffic(struct network *network, struct traffic *traffic)
{
    pthread_mutex_lock(&network->lock);
    *traffic = network->traffic;
    pthread_mutex_unlock(&network->lock);
    traffic->counts = network->config->counts;
}

void network_finish(struct network *network, int cancel_fd)
{
    struct pollfd watched[] = {{.fd = network->control}, {.fd = cancel_fd, .events = POLLIN}};
    if (send(network->control, &(char){PROXY_FINISH}, 1, MSG_NOSIGNAL | MSG_DONTWAIT) == 1)
        poll(watched, ARRAY_LENGTH(watched), FINISH_MS);
}

static void end_proxy(struct network *network)
{
    struct pollfd ended = {.fd = network->control};
    bool was_running = poll(&ended, 1, 0) == 0;
    int status = 0;
    kill(network->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(network->pid, &status, 0));
    if (network->has_thread)
        pthread_join(network->thread, NULL);
    if (!was_running && WIFSIGNALED(status) && !network->cause.text[0]) {
        network->verdict = VERDICT_ERROR;
        fail(&network->cause, EIO, "the network's proxy was ended by signal %d", WTERMSIG(status));
    }
}

static void report(struct network *network, struct result *result)
{
    network->traffic.counts = network->config->counts;
    events_record_end(network, &network->traffic.counts);
    result_blame(result, VERDICT_ERROR, traffic_add(&result->traffic, &network->traffic));
    bool job_has_say = result->verdict == VERDICT_OK || result->verdict == VERDICT_FAILED;
    if (network->cause.text[0] && job_has_say)
        result_fail(result, network->verdict, "%s", network->cause.text);
}

void network_close(struct network **closed, struct result *result)
{
    AUTO_FREE struct network *network = TAKE(*closed);
    if (!network)
        return;
    if (network->pid > 0)
        end_proxy(network);
    if (network->has_thread)
        report(network, result);
    if (network->config)
        munmap(network->config, sizeof *network->config);
    close_fd(&network->control);
}

struct network_caps network_caps_with_defaults(struct network_caps asked)
{
    return (struct network_caps){asked.connections ?: DEFAULT_CONNECTIONS,
                                 asked.bytes ?: DEFAULT_BYTES};
}
