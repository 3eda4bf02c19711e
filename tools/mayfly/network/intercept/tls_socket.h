/* A non-blocking socket that speaks TLS once that has been begun on it, and is plain until then. */
#pragma once

#include "mayfly/common/bytes.h"
#include "mayfly/network/intercept/signer.h"

/* Starts as `{.fd = socket}`, and must not move. */
struct tls_socket {
    int fd;
    bool has_ended;      /* nothing more can be read */
    bool is_cut;         /* that was an error */
    bool is_shut;        /* nothing more can be written */
    uint64_t bytes_read; /* these two do not count what TLS adds */
    uint64_t bytes_written;

    gnutls_session_t session;
    gnutls_certificate_credentials_t credentials;
    gnutls_typed_vdata_st expected[2];
};

/* Towards a real server, which must prove to be `destination`. That is borrowed. */
int tls_socket_connect(struct tls_socket *socket, const struct signer *signer,
                       const struct destination *destination);

/* Towards the job, to which the proxy passes for `destination`. */
int tls_socket_accept(struct tls_socket *socket, const struct signer *signer,
                      const struct destination *destination);

/* Goes on with the handshake. Returns 0 once that is done, or the poll events to wait for, or fails
 * with the reason. */
int tls_socket_shake(struct tls_socket *socket, struct error *error);

/* Appends one piece. Returns whether anything came, the end included. */
bool tls_socket_read(struct tls_socket *socket, struct bytes *to);

/* Takes what it can off the front of `from`, or all once the socket is shut. Until then, what it
 * leaves must stay as it is. */
void tls_socket_write(struct tls_socket *socket, struct bytes *from);

/* Ends the writing side. Unless `is_whole`, the peer can tell that it was cut short. */
void tls_socket_shut(struct tls_socket *socket, bool is_whole);

void tls_socket_close(struct tls_socket *socket);
