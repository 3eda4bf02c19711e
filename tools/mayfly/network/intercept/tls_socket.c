#include "mayfly/network/intercept/tls_socket.h"

#include <gnutls/x509.h>
#include <poll.h>
#include <string.h>

#include "vmm/base/cleanup.h"

/* A whole record, so that GnuTLS keeps nothing that poll would not know of. */
#define RECORD_BYTES 16384

static int begin(struct tls_socket *socket, const struct signer *signer, unsigned side,
                 gnutls_certificate_credentials_t credentials)
{
    static unsigned char protocol[] = "http/1.1";
    TRY(gnutls_init(&socket->session, side | GNUTLS_NONBLOCK | GNUTLS_NO_SIGNAL));
    gnutls_transport_set_int(socket->session, socket->fd);
    gnutls_handshake_set_timeout(socket->session, 0);
    TRY(gnutls_priority_set(socket->session, signer->priorities));
    TRY(gnutls_credentials_set(socket->session, GNUTLS_CRD_CERTIFICATE, credentials));
    return gnutls_alpn_set_protocols(socket->session,
                                     &(gnutls_datum_t){protocol, sizeof protocol - 1}, 1, 0);
}

int tls_socket_connect(struct tls_socket *socket, const struct signer *signer,
                       const struct destination *destination)
{
    TRY(begin(socket, signer, GNUTLS_CLIENT, signer->trust));
    socket->expected[0] =
        (gnutls_typed_vdata_st){GNUTLS_DT_DNS_HOSTNAME, (unsigned char *)destination->host, 0};
    socket->expected[1] = (gnutls_typed_vdata_st){GNUTLS_DT_KEY_PURPOSE_OID,
                                                  (unsigned char *)GNUTLS_KP_TLS_WWW_SERVER, 0};
    gnutls_session_set_verify_cert2(socket->session, socket->expected,
                                    ARRAY_LENGTH(socket->expected), 0);
    if (destination->kind == DESTINATION_ADDRESS)
        return 0;
    return gnutls_server_name_set(socket->session, GNUTLS_NAME_DNS, destination->host,
                                  strlen(destination->host));
}

int tls_socket_accept(struct tls_socket *socket, const struct signer *signer,
                      const struct destination *destination)
{
    TRY(signer_issue(signer, destination, &socket->credentials));
    return begin(socket, signer, GNUTLS_SERVER, socket->credentials);
}

int tls_socket_shake(struct tls_socket *socket, struct error *error)
{
    int status = gnutls_handshake(socket->session);
    if (status == 0)
        return 0;
    if (!gnutls_error_is_fatal(status))
        return gnutls_record_get_direction(socket->session) ? POLLOUT : POLLIN;
    gnutls_datum_t why;
    if (status != GNUTLS_E_CERTIFICATE_VERIFICATION_ERROR ||
        gnutls_certificate_verification_status_print(
            gnutls_session_get_verify_cert_status(socket->session), GNUTLS_CRT_X509, &why, 0) < 0)
        return fail(error, EPROTO, "TLS failed: %s", gnutls_strerror(status));
    fail(error, EACCES, "%sThe host's authorities, or SSL_CERT_FILE, decide that", why.data);
    gnutls_free(why.data);
    return -EACCES;
}

/* Many servers end with no close_notify. HTTP's own framing tells if a reply was cut short. */
static ssize_t receive(struct tls_socket *socket, char *data, size_t capacity)
{
    if (!socket->session) {
        ssize_t size = recv(socket->fd, data, capacity, 0);
        return size < 0 ? -errno : size;
    }
    ssize_t size = gnutls_record_recv(socket->session, data, capacity);
    if (size >= 0 || size == GNUTLS_E_PREMATURE_TERMINATION)
        return MAX(size, 0);
    return gnutls_error_is_fatal((int)size) ? -ECONNRESET : -EAGAIN;
}

bool tls_socket_read(struct tls_socket *socket, struct bytes *to)
{
    char data[RECORD_BYTES];
    ssize_t size = socket->has_ended ? -EAGAIN : receive(socket, data, sizeof data);
    if (size == -EAGAIN)
        return false;
    socket->is_cut = size < 0 || bytes_append(to, data, (size_t)size) < 0;
    socket->bytes_read += (uint64_t)MAX(size, 0);
    socket->has_ended = size == 0 || socket->is_cut;
    return true;
}

static ssize_t transmit(struct tls_socket *socket, const char *data, size_t size)
{
    if (!socket->session) {
        ssize_t sent = send(socket->fd, data, size, MSG_NOSIGNAL);
        return sent < 0 ? -errno : sent;
    }
    ssize_t sent = gnutls_record_send(socket->session, data, size);
    return sent >= 0 ? sent : sent == GNUTLS_E_AGAIN ? -EAGAIN : -EPIPE;
}

void tls_socket_write(struct tls_socket *socket, struct bytes *from)
{
    size_t done = 0;
    while (done < from->size && !socket->is_shut) {
        ssize_t sent = transmit(socket, from->data + done, from->size - done);
        if (sent == -EAGAIN)
            break;
        socket->is_shut = sent < 0;
        done += (size_t)MAX(sent, 0);
    }
    socket->bytes_written += done;
    bytes_drop(from, socket->is_shut ? from->size : done);
}

void tls_socket_shut(struct tls_socket *socket, bool is_whole)
{
    if (socket->is_shut || (is_whole && socket->session &&
                            gnutls_bye(socket->session, GNUTLS_SHUT_WR) == GNUTLS_E_AGAIN))
        return;
    shutdown(socket->fd, SHUT_WR);
    socket->is_shut = true;
}

void tls_socket_close(struct tls_socket *socket)
{
    if (socket->session)
        gnutls_deinit(socket->session);
    if (socket->credentials)
        gnutls_certificate_free_credentials(socket->credentials);
    close_fd(&socket->fd);
    socket->session = NULL;
    socket->credentials = NULL;
    socket->has_ended = socket->is_shut = true;
}
