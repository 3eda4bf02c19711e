#include "mayfly/network/network.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "mayfly/common/lock.h"
#include "mayfly/network/owner.h"
#include "vmm/base/units.h"

#define DEFAULT_CONNECTIONS 10000
#define DEFAULT_BYTES (4 * GIB)
#define FINISH_MS 5000

/* Waits for the guest's first frame, and says whether that is more than its last. */
static bool guest_needs_proxy(struct network *network)
{
    struct pollfd watched[] = {{.fd = network->control}, {network->stream, POLLIN, 0}};
    if (poll(watched, ARRAY_LENGTH(watched), -1) < 0 || watched[0].revents)
        return false;
    struct frame_header first = {0};
    ssize_t size = recv(network->stream, &first, sizeof first, MSG_PEEK | MSG_DONTWAIT);
    LOCKED(&network->lock);
    return size > 0 && !(network->is_finishing && first.type == FRAME_DONE);
}

static void *serve_proxy(void *argument)
{
    struct network *network = argument;
    bool is_needed = network->pid > 0 || guest_needs_proxy(network);
    if (is_needed && (network->pid > 0 || proxy_start(network) == 0)) {
        proxy_engage(network);
        while (events_take(network) >= 0)
            continue;
    }
    /* Nothing more could be recorded, so nothing more may happen. */
    shutdown(network->control, SHUT_RDWR);
    LOCKED(&network->lock);
    if (is_needed)
        close_fd(&network->stream);
    return NULL;
}

static int start_thread(struct network *network, struct result *result)
{
    sigset_t all;
    sigfillset(&all);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &all);
    int code = pthread_create(&network->thread, &attributes, serve_proxy, network);
    pthread_attr_destroy(&attributes);
    network->has_thread = code == 0;
    return code ? result_fail(result, VERDICT_ERROR, "cannot start a thread: %s", strerror(code))
                : 0;
}

/* A mistake in the credentials must show before the job runs. */
static bool needs_proxy_at_once(const struct network_request *request)
{
    return request->is_lasting || request->published->count > 0 ||
           request->credentials->secrets.count > 0 ||
           upstream_proxy_is_set(&request->credentials->upstream);
}

static int prepare(struct network *network, struct result *result)
{
    const struct network_request *request = &network->request;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return result_blame(result, VERDICT_ERROR,
                            fail_errno(&result->message, "cannot start the network's proxy"));
    network->control = ends[0];
    network->proxys_control = ends[1];
    if (needs_proxy_at_once(request) && proxy_start(network) < 0)
        return result_fail(result, network->verdict, "%s", network->cause.text);
    for (size_t i = 0; i < request->published->count; i++)
        TRY(network_publish(network, request->published->items[i], result));
    return 0;
}

int network_open(struct network **opened, const struct network_request *request,
                 struct sandbox *sandbox, int cancel_fd, int64_t timeout_ns, struct result *result)
{
    /* Most of it is the list of refusals, which stays untouched. */
    struct network *network = *opened = calloc(1, sizeof *network);
    if (!network)
        return result_blame(result, VERDICT_ERROR, -ENOMEM);
    network->request = *request;
    network->control = network->ports = network->proxys_control = network->stream = -1;
    pthread_mutex_init(&network->lock, NULL);
    CLEANUP(link_close) struct link link = LINK_CLOSED;
    int status = prepare(network, result);
    status = status ?: sandbox_open_link(sandbox, &link, cancel_fd, timeout_ns, result);
    status = status ?: agent_set_up(network, &link);
    if (status == 0) {
        network->stream = take_fd(&link.channel.fd);
        status = start_thread(network, result);
    }
    if (status < 0)
        network_close(opened, result);
    return status;
}

void network_read_traffic(struct network *network, struct traffic *traffic)
{
    LOCKED(&network->lock);
    *traffic = network->traffic;
    traffic->counts = network->config->counts;
}

const struct authority *network_authority(const struct network *network)
{
    return network->authority;
}

/* Even with no proxy yet, a connection may be waiting for the agent to notice it. */
static bool ask_to_finish(struct network *network)
{
    const int flags = MSG_NOSIGNAL | MSG_DONTWAIT;
    const struct frame_header finish = {.type = FRAME_TUNNEL_FINISH};
    LOCKED(&network->lock);
    if (network->stream < 0)
        return send(network->control, &(char){PROXY_FINISH}, 1, flags) == 1;
    network->is_finishing = send(network->stream, &finish, sizeof finish, flags) == sizeof finish;
    return network->is_finishing;
}

void network_finish(struct network *network, int cancel_fd)
{
    struct pollfd watched[] = {{.fd = network->control}, {.fd = cancel_fd, .events = POLLIN}};
    if (ask_to_finish(network))
        poll(watched, ARRAY_LENGTH(watched), FINISH_MS);
}

static void end_proxy(struct network *network)
{
    bool was_running = poll(&(struct pollfd){.fd = network->control}, 1, 0) == 0;
    shutdown(network->control, SHUT_RDWR);
    if (network->has_thread)
        pthread_join(network->thread, NULL);
    if (network->pid <= 0)
        return;
    int status = 0;
    kill(network->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(network->pid, &status, 0));
    if (!was_running && WIFSIGNALED(status) && !network->cause.text[0]) {
        network->verdict = VERDICT_ERROR;
        fail(&network->cause, EIO, "the network's proxy was ended by signal %d", WTERMSIG(status));
    }
}

static void report(struct network *network, struct result *result)
{
    if (network->config)
        network->traffic.counts = network->config->counts;
    events_record_end(network, &network->traffic.counts);
    result_blame(result, VERDICT_ERROR, traffic_add(&result->traffic, &network->traffic));
    bool job_has_say = result->verdict == VERDICT_OK || result->verdict == VERDICT_FAILED;
    if (network->cause.text[0] && job_has_say)
        result_fail(result, network->verdict, "%s", network->cause.text);
}

int network_keep_stream(struct network *network)
{
    LOCKED(&network->lock);
    return network->stream < 0 ? -1 : fcntl(network->stream, F_DUPFD_CLOEXEC, 3);
}

void network_close(struct network **closed, struct result *result)
{
    AUTO_FREE struct network *network = TAKE(*closed);
    if (!network)
        return;
    end_proxy(network);
    if (network->has_thread)
        report(network, result);
    if (network->config)
        munmap(network->config, sizeof *network->config);
    free(network->authority);
    close_fd(&network->control);
    close_fd(&network->ports);
    close_fd(&network->proxys_control);
    close_fd(&network->stream);
}

struct network_caps network_caps_with_defaults(struct network_caps asked)
{
    return (struct network_caps){asked.connections ?: DEFAULT_CONNECTIONS,
                                 asked.bytes ?: DEFAULT_BYTES};
}
