/* Takes requests off a listening socket, and sees each through: route, caller, body, handler. */
#pragma once

#include "mayfly/fronts/service/service.h"

/* PEM, or empty for no TLS. It must outlive the server. */
struct tls_identity {
    struct bytes certificate;
    struct bytes key;
};

/* Starts as all zeros. */
struct http_server {
    struct MHD_Daemon *daemon;
};

/* Owns `listener` from then on. `tls` may be NULL. */
int http_start(struct http_server *server, struct service *service, int listener,
               const struct tls_identity *tls, struct error *error);

/* Hangs up on everyone, and waits for the handlers. */
void http_stop(struct http_server *server);
