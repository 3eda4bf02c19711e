/* What the owner says to the agent before the stream becomes a tunnel. */
#include <stdio.h>
#include <string.h>

#include "mayfly/network/owner.h"
#include "vmm/base/cleanup.h"

_Static_assert(MAX_DESTINATIONS <= TUNNEL_MAX_ROUTES, "each destination can have a route");

/* False for one that the agent cannot take. Its HTTP proxy needs no route. */
static bool make_route(struct frame_route *route, const char *text, uint32_t agent_version)
{
    struct destination destination;
    if (destination_parse(&destination, text, &(struct error){0}) < 0 ||
        (!destination_is_exact(&destination) && agent_version < PROTOCOL_NAME_SERVER))
        return false;
    const char *before = destination.kind == DESTINATION_DOMAIN ? "*."
                         : destination.kind == DESTINATION_ANY  ? "*"
                                                                : "";
    *route = (struct frame_route){.port = destination.port};
    return snprintf(route->host, sizeof route->host, "%s%s", before, destination.host) <
           (int)sizeof route->host;
}

static int send_authority(const struct authority *authority, struct link *link)
{
    if (link->agent_version < PROTOCOL_NAME_SERVER)
        return result_fail(link->result, VERDICT_INVALID,
                           "this snapshot is from a release that cannot use secrets: create a new "
                           "sandbox, and save that");
    return link_send_text(link, FRAME_AUTHORITY, authority->certificate);
}

int agent_set_up(const struct network *network, struct link *link)
{
    const struct texts *allow = network->request.allow;
    if (network->request.agent_may_be_old)
        TRY(link_ask_version(link));
    if (network->authority)
        TRY(send_authority(network->authority, link));
    AUTO_FREE struct frame_route *routes = calloc(allow->count + 1, sizeof *routes);
    if (!routes)
        return result_blame(link->result, VERDICT_ERROR, -ENOMEM);
    size_t count = 0;
    for (size_t i = 0; i < allow->count; i++)
        count += make_route(&routes[count], allow->items[i], link->agent_version);
    return link_begin_tunnel(link, routes, count);
}
