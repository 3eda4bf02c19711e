/* A sandbox's own certificate authority, and what its proxy verifies real servers with. */
#pragma once

#include <gnutls/gnutls.h>

#include "mayfly/network/config.h"

/* Starts as all zeros, and lasts as long as its process. */
struct signer {
    gnutls_x509_crt_t certificate;
    gnutls_x509_privkey_t key;
    gnutls_x509_privkey_t server_key; /* of every certificate that it issues */
    gnutls_certificate_credentials_t trust;
    gnutls_priority_t priorities;
};

/* Reads all the files that TLS will need. Makes the certificate and key, unless `authority` has
 * them.
 */
int signer_open(struct signer *signer, struct authority *authority, struct error *error);

/* Credentials with which the proxy passes for the destination. The caller frees them. Returns a
 * GnuTLS error code. */
int signer_issue(const struct signer *signer, const struct destination *destination,
                 gnutls_certificate_credentials_t *credentials);
