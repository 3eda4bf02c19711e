/* mayfly-proxy: one sandbox's way to the network. config.h says how it is started. */
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "mayfly/job/result.h"
#include "mayfly/network/proxy/confine.h"
#include "mayfly/network/proxy/own_address.h"
#include "mayfly/network/proxy/proxy.h"
#include "mayfly/network/proxy/upstream.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

static int take_descriptor(const struct proxy *proxy)
{
    char word;
    int fd;
    ssize_t size = receive_with_fds(proxy->owner, &word, 1, &fd, 1);
    return size == 1 && word == PROXY_TAKE && fd >= 0 ? fd : -ESHUTDOWN;
}

static int refuse_config(struct error *error)
{
    fail(error, EPROTO, "it does not match mayfly: install Mayfly again");
    return -EPROTO;
}

static int take_config(struct proxy *proxy, struct error *error)
{
    struct stat status;
    AUTO_CLOSE int file = take_descriptor(proxy);
    if (fstat(file, &status) < 0 || status.st_size != sizeof *proxy->config)
        return refuse_config(error);
    proxy->config = mmap(NULL, sizeof *proxy->config, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (proxy->config == MAP_FAILED)
        return fail_errno(error, "cannot read its config");
    if (proxy->config->version != PROXY_VERSION)
        return refuse_config(error);
    TRY(proxy->ports = take_descriptor(proxy));
    return 0;
}

static bool needs_own_addresses(const struct proxy_config *config)
{
    for (size_t i = 0; i < config->allowed_count; i++)
        if (config->allowed[i].kind == DESTINATION_ANY || config->public_only.entries[i])
            return true;
    return false;
}

/* All that takes the host's files, or a kind of socket that the filter forbids. */
static int prepare(struct proxy *proxy, struct error *error)
{
    struct proxy_config *config = proxy->config;
    if (upstream_proxy_is_set(&config->upstream))
        TRY(upstream_resolve(&config->upstream, &proxy->upstream, error));
    if (config->secret_count > 0)
        TRY(signer_open(&proxy->dialer.signer, &config->authority, error));
    if (needs_own_addresses(config) && (proxy->routes = own_address_open()) < 0)
        return fail(error, -proxy->routes, "cannot learn the host's own addresses: %s",
                    strerror(-proxy->routes));
    return resolver_open(&proxy->resolver, config, error);
}

static int run(struct proxy *proxy, struct error *error)
{
    TRY(take_config(proxy, error));
    TRY(prepare(proxy, error));
    TRY(confine_process(error));
    TRY(resolver_start(&proxy->resolver, error));
    TRY(confine_calls(error));
    TRY(proxy_tell(proxy, &(struct proxy_event){.kind = EVENT_READY}));
    TRY(proxy->channel.fd = take_descriptor(proxy));
    return proxy_serve(proxy);
}

int main(void)
{
    struct stat input;
    if (fstat(STDIN_FILENO, &input) < 0 || !S_ISSOCK(input.st_mode)) {
        fputs(PROXY_PROGRAM ": this is not run by hand: use `mayfly run --allow`\n", stderr);
        return EXIT_CODE_MAYFLY;
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* An arena for each thread would pass the limit on address space. */
    mallopt(M_ARENA_MAX, 1);
    struct proxy proxy = {.owner = STDIN_FILENO, .routes = -1};
    struct error error = {""};
    int status = run(&proxy, &error);
    if (status < 0) {
        bool by_guest = status == -EPROTO && !error.text[0];
        struct proxy_event event = {.kind = by_guest ? EVENT_VIOLATION : EVENT_FAILED};
        snprintf(event.reason, sizeof event.reason, "%s",
                 error.text[0] ? error.text : strerror(-status));
        proxy_tell(&proxy, &event);
    }
    _exit(status < 0 ? EXIT_CODE_MAYFLY : 0);
}
