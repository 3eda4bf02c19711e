/* Answers the sandbox's DNS queries. An allowed name gets a stand-in address, and any other does
 * not exist. No query is passed on: the host looks a name up when a connection asks for it. */
#pragma once

#include "guest/init/dns.h"
#include "guest/init/routes.h"

/* Starts as `{.fd = -1}`. */
struct name_server {
    int fd;
    /* The last lookup that was reported, unless its twin has come. */
    char refused_name[TUNNEL_MAX_DESTINATION];
    uint16_t refused_type;
};

/* Listens, and makes the sandbox's resolver ask here. */
int name_server_open(struct name_server *server, struct error *error);

/* Answers one query, if there is one. A refusal is queued on `host` first. */
int name_server_serve(struct name_server *server, struct routes *routes, struct channel *host);
