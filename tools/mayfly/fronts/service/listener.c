#include "mayfly/fronts/service/listener.h"

#include <fcntl.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

#define SOCKET_KIND (SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK)

static int remove_stale(const char *path, const struct sockaddr_un *address, struct error *error)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        return 0;
    if (!S_ISSOCK(status.st_mode))
        return fail(error, EEXIST, "%s exists, and is no socket: give --socket another path", path);
    AUTO_CLOSE int probe = socket(AF_UNIX, SOCKET_KIND, 0);
    if (connect(probe, (const struct sockaddr *)address, sizeof *address) == 0 ||
        errno != ECONNREFUSED)
        return fail(error, EADDRINUSE, "%s is in use: give --socket another path", path);
    return unlink(path) < 0 ? fail_errno(error, "cannot replace %s", path) : 0;
}

int listener_open_unix(const char *path, struct error *error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path)
        return fail(error, ENAMETOOLONG,
                    "%s is too long for a socket: give --socket a path of up to %zu bytes", path,
                    sizeof address.sun_path - 1);
    strcpy(address.sun_path, path);
    TRY(remove_stale(path, &address, error));
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCKET_KIND, 0);
    mode_t usual = umask(0177);
    bool is_bound = fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof address) == 0;
    umask(usual);
    if (!is_bound || listen(fd, SOMAXCONN) < 0)
        return fail_errno(error, "cannot listen on %s", path);
    return take_fd(&fd);
}

static int resolve(const char *address, struct addrinfo **found, struct error *error)
{
    const char *colon = strrchr(address, ':'), *port = colon ? colon + 1 : address;
    char host[NI_MAXHOST] = "127.0.0.1";
    if (colon) {
        int brackets = address[0] == '[' && colon[-1] == ']';
        snprintf(host, sizeof host, "%.*s", (int)(colon - address) - 2 * brackets,
                 address + brackets);
    }
    if (!host[0] || parse_count(port, 0, UINT16_MAX, &(uint64_t){0}, error) < 0)
        return fail(error, EINVAL,
                    "--listen: '%s' is not ADDR:PORT, as in 127.0.0.1:8080 or 0.0.0.0:8080",
                    address);
    int code = getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, found);
    return code ? fail(error, EINVAL, "--listen: cannot find %s: %s", host, gai_strerror(code)) : 0;
}

static int describe(int fd, struct path *bound, struct error *error)
{
    struct sockaddr_storage own = {0};
    socklen_t size = sizeof own;
    char host[NI_MAXHOST], port[NI_MAXSERV];
    if (getsockname(fd, (struct sockaddr *)&own, &size) < 0 ||
        getnameinfo((struct sockaddr *)&own, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return fail_errno(error, "cannot tell where the service listens");
    return path_format(bound, error, own.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}

static void free_addresses(struct addrinfo **addresses)
{
    if (*addresses)
        freeaddrinfo(*addresses);
}

int listener_open_tcp(const char *address, struct path *bound, struct error *error)
{
    CLEANUP(free_addresses) struct addrinfo *found = NULL;
    int status = resolve(address, &found, error);
    if (!found)
        return status;
    AUTO_CLOSE int fd = socket(found->ai_family, SOCKET_KIND, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
        return fail_errno(error, "cannot listen on %s", address);
    TRY(describe(fd, bound, error));
    return take_fd(&fd);
}
