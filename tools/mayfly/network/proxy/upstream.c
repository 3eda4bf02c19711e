#include "mayfly/network/proxy/upstream.h"

#include <netdb.h>

#include "mayfly/job/address.h"
#include "vmm/base/cleanup.h"

int upstream_resolve(const struct upstream_proxy *proxy, struct addresses *found,
                     struct error *error)
{
    struct addrinfo *all;
    int code =
        getaddrinfo(proxy->server.host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &all);
    if (code != 0)
        return fail(error, EHOSTUNREACH, "cannot find the upstream proxy %s: %s",
                    proxy->server.host, gai_strerror(code));
    for (const struct addrinfo *each = all; each && found->count < MAX_ADDRESSES;
         each = each->ai_next)
        found->items[found->count++] =
            each->ai_family == AF_INET
                ? address_from_ipv4(&((struct sockaddr_in *)each->ai_addr)->sin_addr)
                : ((struct sockaddr_in6 *)each->ai_addr)->sin6_addr;
    freeaddrinfo(all);
    return 0;
}

/* A new socket has room for all of it. */
int upstream_ask(int fd, const struct upstream_proxy *proxy, const struct destination *destination)
{
    const struct destination_text name = destination_format(destination);
    CLEANUP(bytes_free) struct bytes request = {0};
    TRY(bytes_append_format(&request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", name.text, name.text));
    if (proxy->login[0])
        TRY(bytes_append_format(&request, "Proxy-Authorization: Basic %s\r\n", proxy->login));
    TRY(bytes_append_text(&request, "\r\n"));
    return send(fd, request.data, request.size, MSG_NOSIGNAL) == (ssize_t)request.size ? 0 : -EPIPE;
}

int upstream_read_answer(int fd, struct http_reader *reader)
{
    char data[4096];
    ssize_t size = recv(fd, data, sizeof data, MSG_PEEK);
    if (size <= 0)
        return size < 0 && errno == EAGAIN ? 0 : -ECONNRESET;
    CLEANUP(bytes_free) struct bytes input = {0};
    TRY(bytes_append(&input, data, (size_t)size));
    int event = http_read(reader, &input);
    TRY(event);
    if (recv(fd, data, (size_t)size - input.size, 0) < 0)
        return -errno;
    return event == HTTP_HAS_HEAD ? (int)reader->head.status : 0;
}
