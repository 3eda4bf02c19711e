#include "mayfly/network/intercept/signer.h"

#include <gnutls/crypto.h>
#include <gnutls/x509.h>
#include <string.h>
#include <time.h>

#include "vmm/base/cleanup.h"

#define PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"
#define DAY_SECONDS ((time_t)24 * 60 * 60)
#define AUTHORITY_DAYS 3650
#define SERVER_DAYS 30

static int make_key(gnutls_x509_privkey_t *key)
{
    TRY(gnutls_x509_privkey_init(key));
    return gnutls_x509_privkey_generate(*key, GNUTLS_PK_ECDSA,
                                        GNUTLS_CURVE_TO_BITS(GNUTLS_ECC_CURVE_SECP256R1), 0);
}

/* Python, from 3.13, refuses a chain that lacks the key identifiers or a key usage. */
static int describe(gnutls_x509_crt_t certificate, gnutls_x509_privkey_t key, const char *subject,
                    bool is_authority)
{
    unsigned char serial[16], id[20];
    size_t id_size = sizeof id;
    time_t now = time(NULL);
    TRY(gnutls_rnd(GNUTLS_RND_NONCE, serial, sizeof serial));
    serial[0] = (serial[0] & 0x3f) | 0x40; /* positive, with no leading zero */
    TRY(gnutls_x509_crt_set_version(certificate, 3));
    TRY(gnutls_x509_crt_set_serial(certificate, serial, sizeof serial));
    TRY(gnutls_x509_crt_set_dn(certificate, subject, NULL));
    TRY(gnutls_x509_crt_set_key(certificate, key));
    TRY(gnutls_x509_crt_set_activation_time(certificate, now - DAY_SECONDS));
    TRY(gnutls_x509_crt_set_expiration_time(
        certificate, now + (is_authority ? AUTHORITY_DAYS : SERVER_DAYS) * DAY_SECONDS));
    TRY(gnutls_x509_crt_set_basic_constraints(certificate, is_authority, is_authority ? 0 : -1));
    TRY(gnutls_x509_crt_set_key_usage(certificate, is_authority ? GNUTLS_KEY_KEY_CERT_SIGN
                                                                : GNUTLS_KEY_DIGITAL_SIGNATURE));
    TRY(gnutls_x509_crt_get_key_id(certificate, 0, id, &id_size));
    return gnutls_x509_crt_set_subject_key_id(certificate, id, id_size);
}

static int sign(const struct signer *signer, gnutls_x509_crt_t certificate)
{
    unsigned char id[20];
    size_t id_size = sizeof id;
    TRY(gnutls_x509_crt_get_key_id(signer->certificate, 0, id, &id_size));
    TRY(gnutls_x509_crt_set_authority_key_id(certificate, id, id_size));
    return gnutls_x509_crt_sign2(certificate, signer->certificate, signer->key, GNUTLS_DIG_SHA256,
                                 0);
}

static int make_authority(struct signer *signer, struct authority *authority)
{
    size_t certificate_size = sizeof authority->certificate, key_size = sizeof authority->key;
    TRY(make_key(&signer->key));
    TRY(describe(signer->certificate, signer->key, "CN=Mayfly authority for one sandbox", true));
    TRY(sign(signer, signer->certificate));
    TRY(gnutls_x509_crt_export(signer->certificate, GNUTLS_X509_FMT_PEM, authority->certificate,
                               &certificate_size));
    return gnutls_x509_privkey_export(signer->key, GNUTLS_X509_FMT_PEM, authority->key, &key_size);
}

static gnutls_datum_t datum_of(char *text)
{
    return (gnutls_datum_t){(unsigned char *)text, (unsigned)strlen(text)};
}

static int load_authority(struct signer *signer, struct authority *authority)
{
    const gnutls_datum_t certificate = datum_of(authority->certificate);
    const gnutls_datum_t key = datum_of(authority->key);
    TRY(gnutls_x509_crt_import(signer->certificate, &certificate, GNUTLS_X509_FMT_PEM));
    TRY(gnutls_x509_privkey_init(&signer->key));
    return gnutls_x509_privkey_import(signer->key, &key, GNUTLS_X509_FMT_PEM);
}

static int open_keys(struct signer *signer, struct authority *authority)
{
    TRY(gnutls_priority_init(&signer->priorities, PRIORITIES, NULL));
    TRY(gnutls_certificate_allocate_credentials(&signer->trust));
    TRY(gnutls_x509_crt_init(&signer->certificate));
    TRY((authority->certificate[0] ? load_authority : make_authority)(signer, authority));
    return make_key(&signer->server_key);
}

int signer_open(struct signer *signer, struct authority *authority, struct error *error)
{
    tzset(); /* or else writing the first date would open a file */
    int status = open_keys(signer, authority);
    if (status < 0)
        return fail(error, EIO, "cannot make a certificate authority: %s", gnutls_strerror(status));
    const char *file = authority->trust_file;
    int count =
        file[0] ? gnutls_certificate_set_x509_trust_file(signer->trust, file, GNUTLS_X509_FMT_PEM)
                : gnutls_certificate_set_x509_system_trust(signer->trust);
    if (count > 0)
        return 0;
    if (file[0])
        return fail(error, EINVAL, "SSL_CERT_FILE, %s, holds no certificate in PEM", file);
    return fail(error, ENOENT,
                "the host has no authorities to verify servers with: install ca-certificates, or "
                "set SSL_CERT_FILE");
}

static int name_server(gnutls_x509_crt_t certificate, const struct destination *destination)
{
    if (destination->kind != DESTINATION_ADDRESS)
        return gnutls_x509_crt_set_subject_alt_name(certificate, GNUTLS_SAN_DNSNAME,
                                                    destination->host,
                                                    (unsigned)strlen(destination->host), 0);
    unsigned size = IN6_IS_ADDR_V4MAPPED(&destination->address) ? 4 : 16;
    return gnutls_x509_crt_set_subject_alt_name(certificate, GNUTLS_SAN_IPADDRESS,
                                                destination->address.s6_addr + 16 - size, size, 0);
}

static void free_certificate(gnutls_x509_crt_t *certificate)
{
    gnutls_x509_crt_deinit(*certificate);
}

int signer_issue(const struct signer *signer, const struct destination *destination,
                 gnutls_certificate_credentials_t *credentials)
{
    CLEANUP(free_certificate) gnutls_x509_crt_t certificate = NULL;
    TRY(gnutls_x509_crt_init(&certificate));
    TRY(describe(certificate, signer->server_key, "O=Mayfly", false));
    TRY(name_server(certificate, destination));
    TRY(gnutls_x509_crt_set_key_purpose_oid(certificate, GNUTLS_KP_TLS_WWW_SERVER, 0));
    TRY(sign(signer, certificate));
    TRY(gnutls_certificate_allocate_credentials(credentials));
    return gnutls_certificate_set_x509_key(*credentials, &certificate, 1, signer->server_key);
}
