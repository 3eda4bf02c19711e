#include "mayfly/network/credentials.h"

#include <stdio.h>
#include <string.h>

#include "mayfly/common/json.h"
#include "vmm/base/cleanup.h"

json_t *credentials_to_json(const struct credentials *credentials)
{
    const struct upstream_proxy *upstream = &credentials->upstream;
    const struct authority *authority = &credentials->authority;
    const struct destination_text server = destination_format(&upstream->server);
    return json_pack("{so ss* ss ss ss ss}", "secrets", secrets_with_values(&credentials->secrets),
                     "upstream", upstream_proxy_is_set(upstream) ? server.text : NULL, "login",
                     upstream->login, "certificate", authority->certificate, "key", authority->key,
                     "trust_file", authority->trust_file);
}

static void read_text(char *to, size_t capacity, const json_t *object, const char *key)
{
    snprintf(to, capacity, "%s", json_string_at(object, key));
}

int credentials_from_json(struct credentials *credentials, json_t *object)
{
    struct upstream_proxy *upstream = &credentials->upstream;
    struct authority *authority = &credentials->authority;
    struct error unused;
    const char *server = json_string_value(json_object_get(object, "upstream"));
    if (server)
        TRY(destination_parse(&upstream->server, server, &unused));
    read_text(upstream->login, sizeof upstream->login, object, "login");
    read_text(authority->certificate, sizeof authority->certificate, object, "certificate");
    read_text(authority->key, sizeof authority->key, object, "key");
    read_text(authority->trust_file, sizeof authority->trust_file, object, "trust_file");
    json_t *secrets = json_object_get(object, "secrets");
    return secrets ? secrets_add_json(&credentials->secrets, secrets, &unused) : 0;
}

void credentials_free(struct credentials *credentials)
{
    secrets_free(&credentials->secrets);
    explicit_bzero(credentials, sizeof *credentials);
}
