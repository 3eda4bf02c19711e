#include "mayfly/job/variables.h"

#include "guest/protocol/frames.h"
#include "mayfly/common/bytes.h"
#include "vmm/base/cleanup.h"

#define TEXT_OF(number) #number
#define PROXY_URL_AT(port) "http://" GUEST_PROXY_ADDRESS ":" TEXT_OF(port)
#define PROXY_URL PROXY_URL_AT(GUEST_PROXY_PORT)
#define OWN_HOSTS "localhost,127.0.0.1,::1," HOST_NAME

static int assign_all(struct texts *env, const char *const *variables)
{
    for (; *variables; variables++)
        TRY(texts_assign(env, *variables));
    return 0;
}

int variables_for_proxy(struct texts *env)
{
    static const char *const variables[] = {
        "http_proxy=" PROXY_URL,  "HTTP_PROXY=" PROXY_URL,
        "https_proxy=" PROXY_URL, "HTTPS_PROXY=" PROXY_URL,
        "no_proxy=" OWN_HOSTS,    "NO_PROXY=" OWN_HOSTS,
        "NODE_USE_ENV_PROXY=1",   NULL,
    };
    return assign_all(env, variables);
}

int variables_for_trust(struct texts *env, const struct secrets *secrets)
{
    static const char *const variables[] = {
        "SSL_CERT_FILE=" GUEST_TRUST_FILE, /* OpenSSL, and so Python and Ruby; Go; uv */
        "CURL_CA_BUNDLE=" GUEST_TRUST_FILE,    "REQUESTS_CA_BUNDLE=" GUEST_TRUST_FILE,
        "PIP_CERT=" GUEST_TRUST_FILE,          "GIT_SSL_CAINFO=" GUEST_TRUST_FILE,
        "CARGO_HTTP_CAINFO=" GUEST_TRUST_FILE, "NODE_EXTRA_CA_CERTS=" GUEST_AUTHORITY_FILE,
        "SYSTEM_WGETRC=" GUEST_WGETRC_FILE,    NULL,
    };
    return secrets->count > 0 ? assign_all(env, variables) : 0;
}

int variables_for_secrets(struct texts *env, const struct secrets *secrets)
{
    for (size_t i = 0; i < secrets->count; i++) {
        const struct secret *secret = &secrets->items[i];
        CLEANUP(bytes_free) struct bytes assignment = {0};
        TRY(bytes_append_format(&assignment, "%s=%s", secret->name,
                                secret_placeholder(secret).text));
        TRY(texts_assign(env, assignment.data));
    }
    return 0;
}
