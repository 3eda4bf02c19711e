/* The owner's part in the start of a proxy, as config.h describes it. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "mayfly/common/lock.h"
#include "mayfly/common/program.h"
#include "mayfly/network/owner.h"
#include "vmm/base/io.h"

/* If the proxy has ended, its last event says why. */
static void hand_over(const struct network *network, int fd)
{
    if (send_with_fds(network->control, &(char){PROXY_TAKE}, 1, &fd, 1) < 0)
        shutdown(network->control, SHUT_WR);
}

static bool host_has_proxy_variables(void)
{
    static const char *const names[] = {"https_proxy", "HTTPS_PROXY", "http_proxy",
                                        "HTTP_PROXY",  "all_proxy",   "ALL_PROXY"};
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
        if (*(getenv(names[i]) ?: ""))
            return true;
    return false;
}

static int parse_all(const struct texts *list, struct destination *to, size_t capacity,
                     size_t *count, struct error *error)
{
    *count = MIN(list->count, capacity);
    for (size_t i = 0; i < *count; i++)
        TRY(destination_parse(&to[i], list->items[i], error));
    return 0;
}

static int write_secrets(struct proxy_config *config, const struct credentials *credentials,
                         struct error *error)
{
    config->secret_count = credentials->secrets.count;
    for (size_t i = 0; i < config->secret_count; i++) {
        const struct secret *secret = &credentials->secrets.items[i];
        struct proxy_secret *to = &config->secrets[i];
        to->placeholder = secret_placeholder(secret);
        snprintf(to->value, sizeof to->value, "%s", secret->value);
        TRY(parse_all(&secret->destinations, to->destinations, MAX_SECRET_DESTINATIONS,
                      &to->destination_count, error));
    }
    config->authority = credentials->authority;
    const char *file = getenv("SSL_CERT_FILE");
    if (config->authority.certificate[0] || !file || !file[0] ||
        realpath(file, config->authority.trust_file))
        return 0;
    return fail_errno(error, "cannot read SSL_CERT_FILE, %s", file);
}

static int write_config(struct proxy_config *config, const struct network_request *request,
                        struct error *error)
{
    const struct credentials *credentials = request->credentials;
    config->version = PROXY_VERSION;
    config->caps = network_caps_with_defaults(request->caps);
    config->upstream = credentials->upstream;
    config->suggests_upstream =
        !upstream_proxy_is_set(&config->upstream) && host_has_proxy_variables();
    config->public_only = *request->public_only;
    TRY(parse_all(request->allow, config->allowed, MAX_DESTINATIONS, &config->allowed_count,
                  error));
    return credentials->secrets.count > 0 ? write_secrets(config, credentials, error) : 0;
}

static int send_config(struct network *network, struct error *error)
{
    int ends[2];
    AUTO_CLOSE int file = memfd_create("mayfly-proxy", MFD_CLOEXEC);
    struct proxy_config *config = MAP_FAILED;
    if (file >= 0 && ftruncate(file, sizeof *config) == 0)
        config = mmap(NULL, sizeof *config, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (config != MAP_FAILED)
        network->config = config;
    if (config == MAP_FAILED ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return fail_errno(error, "cannot write the config for the network's proxy");
    network->ports = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    TRY(write_config(config, &network->request, error));
    hand_over(network, file);
    hand_over(network, theirs);
    return 0;
}

static int start(struct network *network, struct error *error)
{
    struct path program;
    AUTO_CLOSE int theirs = take_fd(&network->proxys_control);
    TRY(path_format(&program, error, "%s/" PROXY_PROGRAM,
                    network->request.subject.places->library.text));
    TRY(send_config(network, error));
    int status = program_start_on_socket(program.text, theirs, PROGRAM_OWN_SESSION | PROGRAM_BARE,
                                         &network->pid);
    if (status < 0)
        return fail(error, -status, "cannot start %s: %s; run `make`, or install Mayfly again",
                    program.text, strerror(-status));
    return 0;
}

static int keep_authority(struct network *network, struct error *error)
{
    if (network->request.credentials->secrets.count == 0)
        return 0;
    if (!(network->authority = malloc(sizeof *network->authority)))
        return fail_errno(error, "cannot keep the sandbox's certificate");
    *network->authority = network->config->authority;
    return 0;
}

int proxy_start(struct network *network)
{
    struct error *cause = &network->cause;
    int status = start(network, cause);
    if (status == 0 && events_take(network) != EVENT_READY)
        status =
            cause->text[0] ? -EIO : fail(cause, EIO, "the network's proxy ended as it started");
    status = status ?: keep_authority(network, cause);
    if (status < 0)
        network->verdict = VERDICT_ERROR;
    return status;
}

void proxy_engage(struct network *network)
{
    LOCKED(&network->lock);
    network->config->is_finishing = network->is_finishing;
    hand_over(network, network->stream);
    close_fd(&network->stream);
}
