#include "mayfly/fronts/service/authenticate.h"

#include <arpa/inet.h>
#include <string.h>

#include "mayfly/common/text.h"
#include "mayfly/fronts/service/e2b/e2b.h"
#include "mayfly/fronts/service/service.h"
#include "mayfly/fronts/service/tokens.h"
#include "vmm/base/cleanup.h"

enum peer {
    PEER_REMOTE,
    PEER_LOCAL,
    PEER_OWNER,
};

static enum peer peer_of(int socket)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address = {0};
    if (getpeername(socket, &address.any, &(socklen_t){sizeof address}) < 0)
        return PEER_REMOTE;
    if (address.any.sa_family == AF_UNIX) {
        struct ucred user;
        bool known =
            getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &user, &(socklen_t){sizeof user}) == 0;
        return known && (user.uid == geteuid() || user.uid == 0) ? PEER_OWNER : PEER_LOCAL;
    }
    const struct in6_addr *v6 = &address.v6.sin6_addr;
    bool is_loopback = address.any.sa_family == AF_INET
                           ? ntohl(address.v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET
                           : IN6_IS_ADDR_LOOPBACK(v6) ||
                                 (IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[12] == IN_LOOPBACKNET);
    return is_loopback ? PEER_LOCAL : PEER_REMOTE;
}

/* Whether no stranger can point this name at the service: an address, a name outside the public
 * DNS, or one that the operator gave. */
static bool is_trusted_host(const struct service_options *options, const char *host)
{
    char name[256];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(host, ":"), host);
    if (name[0] == '[' || !strchr(name, '.') || inet_pton(AF_INET, name, &(struct in_addr){0}) == 1)
        return true;
    for (size_t i = 0; i < options->host_names.count; i++)
        if (strcasecmp(name, options->host_names.items[i]) == 0)
            return true;
    return false;
}

/* With no token, to reach the service is to be let in, and any web page can make a browser reach
 * it. */
static int refuse_browsers(struct request *request)
{
    const char *site = request_header(request, "Sec-Fetch-Site");
    if (request_header(request, "Origin") || (site && strcmp(site, "none") != 0))
        return refuse(request, PROBLEM_FORBIDDEN, "a request from a web page needs a token");
    const char *host = request_header(request, "Host");
    if (host && !is_trusted_host(request->service->options, host))
        return refuse(request, PROBLEM_FORBIDDEN,
                      "a request for the host \"%.255s\" needs a token: use an address or "
                      "localhost, or start the service with --host-name",
                      host);
    return 0;
}

/* Behind a reverse proxy, the peer of every stranger is the proxy. */
static bool is_forwarded(const struct request *request)
{
    static const char *const marks[] = {"Forwarded", "X-Forwarded-For", "X-Real-IP", "Via"};
    for (size_t i = 0; i < ARRAY_LENGTH(marks); i++)
        if (request_header(request, marks[i]))
            return true;
    return false;
}

static int identify_by_token(struct request *request, const char *header)
{
    if (strncasecmp(header, BEARER, strlen(BEARER)) != 0)
        return refuse(request, PROBLEM_UNAUTHORIZED, "send `Authorization: Bearer TOKEN`");
    const char *token = header + strlen(BEARER);
    int found = token_check(request->service->store, token + strspn(token, " "), &request->caller,
                            &request->problem.words);
    return found
               ?: refuse(request, PROBLEM_UNAUTHORIZED,
                         "the token is unknown or revoked, or has expired");
}

static int identify_by_peer(struct request *request, enum peer peer)
{
    const struct service_options *options = request->service->options;
    struct caller *caller = &request->caller;
    const char *tenant = options->anonymous;
    if (peer == PEER_OWNER) {
        *caller = (struct caller){.actor = "socket", .role = ROLE_ADMIN};
        tenant = options->defaults.tenant ?: tenant ?: DEFAULT_TENANT;
    } else if (tenant && (peer == PEER_LOCAL || options->anonymous_remote)) {
        *caller = (struct caller){.actor = "anonymous", .role = ROLE_USER};
    } else {
        return refuse(request, PROBLEM_UNAUTHORIZED,
                      "send `Authorization: Bearer TOKEN`, with a token from `mayfly token add`");
    }
    snprintf(caller->tenant, sizeof caller->tenant, "%s", tenant);
    return refuse_browsers(request);
}

static int choose_tenant(struct request *request)
{
    struct caller *caller = &request->caller;
    const char *named = request_header(request, "Mayfly-Tenant");
    caller->sees_all = caller->role == ROLE_ADMIN && !named;
    if (!named || strcmp(named, caller->tenant) == 0)
        return 0;
    if (caller->role != ROLE_ADMIN)
        return refuse(request, PROBLEM_FORBIDDEN, "only an admin may act for another tenant");
    if (!text_is_name(named))
        return refuse(request, PROBLEM_BAD_REQUEST, "Mayfly-Tenant must be " NAME_RULE);
    snprintf(caller->tenant, sizeof caller->tenant, "%s", named);
    return 0;
}

int authenticate(struct request *request, int socket)
{
    enum access access = request->route->access;
    if (access == ACCESS_OPEN)
        return 0;
    if (access >= ACCESS_E2B_KEY)
        return e2b_authenticate(request);

    const char *header = request_header(request, "Authorization");
    TRY(header ? identify_by_token(request, header)
               : identify_by_peer(request, is_forwarded(request) ? PEER_REMOTE : peer_of(socket)));
    TRY(choose_tenant(request));
    enum role role = request->caller.role;
    if (access == ACCESS_ANY_ROLE || (access == ACCESS_APPROVER && role == ROLE_REVIEWER))
        return 0;
    enum role needed = access == ACCESS_ADMIN      ? ROLE_ADMIN
                       : access == ACCESS_APPROVER ? ROLE_APPROVER
                                                   : ROLE_USER;
    if (role < needed)
        return refuse(request, PROBLEM_FORBIDDEN, "this needs a token with the role %s",
                      role_names[needed]);
    return 0;
}
