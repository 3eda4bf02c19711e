#include "mayfly/fronts/service/e2b/access.h"

#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "mayfly/common/lock.h"
#include "mayfly/fronts/service/port_exchange.h"
#include "mayfly/fronts/service/route.h"
#include "mayfly/fronts/service/sandbox_index.h"
#include "mayfly/fronts/service/tokens.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define KEY_ID_DIGITS ((int)sizeof((struct token *)0)->id - 1)
#define SIGNATURE_PREFIX "v1_"

static struct sandbox_token derive(const char *key_id, const char *seed,
                                   enum sandbox_token_kind kind)
{
    unsigned char mac[crypto_auth_hmacsha256_BYTES];
    const unsigned char purpose = (unsigned char)kind;
    crypto_auth_hmacsha256_state state;
    crypto_auth_hmacsha256_init(&state, (const unsigned char *)seed, strlen(seed));
    crypto_auth_hmacsha256_update(&state, &purpose, 1);
    crypto_auth_hmacsha256_update(&state, (const unsigned char *)key_id, strlen(key_id));
    crypto_auth_hmacsha256_final(&state, mac);

    struct sandbox_token token;
    size_t length = (size_t)snprintf(token.text, KEY_ID_DIGITS + 1, "%s", key_id);
    length = MIN(length, KEY_ID_DIGITS);
    sodium_bin2hex(token.text + length, sizeof token.text - length, mac, sizeof mac);
    return token;
}

struct sandbox_token sandbox_token_of(const struct request *request, const struct record *record,
                                      enum sandbox_token_kind kind)
{
    return derive(request->caller.token_id, record->seed, kind);
}

static bool is_same_secret(const char *given, const char *expected)
{
    return strlen(given) == strlen(expected) &&
           sodium_memcmp(given, expected, strlen(expected)) == 0;
}

static int refuse_unless_found(struct request *request, int found)
{
    return found == 0 ? refuse(request, PROBLEM_UNAUTHORIZED,
                               "the API key is unknown or revoked, or has expired")
                      : MIN(found, 0);
}

static int identify_by_key(struct request *request)
{
    const char *key = request_header(request, "X-API-Key");
    const char *bearer = request_header(request, "Authorization");
    if (!key && bearer && strncasecmp(bearer, BEARER, strlen(BEARER)) == 0)
        key = bearer + strlen(BEARER);
    if (!key)
        return refuse(request, PROBLEM_UNAUTHORIZED,
                      "set E2B_API_KEY to a key from `mayfly token add TENANT --e2b`");
    return refuse_unless_found(request, token_check(request->service->store, key, &request->caller,
                                                    &request->problem.words));
}

static int identify_by_key_id(struct request *request, const char *id, struct caller *caller)
{
    return refuse_unless_found(
        request, token_check_id(request->service->store, id, caller, &request->problem.words));
}

int e2b_check_again(struct request *request, int64_t *checked_ns)
{
    if (monotonic_ns() - *checked_ns < NS_PER_SECOND)
        return 0;
    *checked_ns = monotonic_ns();
    return identify_by_key_id(request, request->caller.token_id, &(struct caller){0});
}

static int name_sandbox(struct request *request, const char *id)
{
    return (request->sandbox = strdup(id)) ? 0 : -ENOMEM;
}

static int identify_by_token(struct request *request, const char *token,
                             enum sandbox_token_kind kind, struct record *record)
{
    if (!token || !request->sandbox)
        return refuse(request, PROBLEM_UNAUTHORIZED, "send %s",
                      !request->sandbox        ? "E2b-Sandbox-Id"
                      : kind == TOKEN_FOR_ENVD ? "the sandbox's token as X-Access-Token"
                                               : "the sandbox's token as E2B-Traffic-Access-Token");
    char key_id[KEY_ID_DIGITS + 1];
    snprintf(key_id, sizeof key_id, "%s", token);
    TRY(identify_by_key_id(request, key_id, &request->caller));
    TRY(sandbox_find(request, request->sandbox, record));
    if (!record->seed[0] || !is_same_secret(token, derive(key_id, record->seed, kind).text))
        return refuse(request, PROBLEM_UNAUTHORIZED, "that is not this sandbox's token");
    return 0;
}

/* `start` has hashed all that comes before the token. */
static bool has_signed(const crypto_hash_sha256_state *start, const struct sandbox_token *token,
                       const char *expiry, const char *signature)
{
    crypto_hash_sha256_state hash = *start;
    unsigned char digest[crypto_hash_sha256_BYTES];
    crypto_hash_sha256_update(&hash, (const unsigned char *)token->text, strlen(token->text));
    if (expiry) {
        crypto_hash_sha256_update(&hash, (const unsigned char *)":", 1);
        crypto_hash_sha256_update(&hash, (const unsigned char *)expiry, strlen(expiry));
    }
    crypto_hash_sha256_final(&hash, digest);
    char expected[64] = SIGNATURE_PREFIX;
    sodium_bin2base64(expected + strlen(SIGNATURE_PREFIX),
                      sizeof expected - strlen(SIGNATURE_PREFIX), digest, sizeof digest,
                      sodium_base64_VARIANT_ORIGINAL_NO_PADDING);
    return is_same_secret(signature, expected);
}

static int hash_request(struct request *request, crypto_hash_sha256_state *hash)
{
    const char *user = request_query(request, "username") ?: "";
    /* Or one signature would fit two requests. */
    if (strchr(user, ':'))
        return refuse(request, PROBLEM_BAD_REQUEST, "a signed URL's username cannot have a ':'");
    CLEANUP(bytes_free) struct bytes text = {0};
    TRY(bytes_append_format(&text, "%s:%s:%s:", request_query(request, "path") ?: "",
                            strcmp(request->method, "GET") == 0 ? "read" : "write", user));
    crypto_hash_sha256_init(hash);
    crypto_hash_sha256_update(hash, (const unsigned char *)text.data, text.size);
    return 0;
}

/* A signed URL names neither its sandbox nor its key, so each pair of one tenant's is tried. */
static int identify_by_signature(struct request *request, const char *signature,
                                 struct record *record)
{
    struct service *service = request->service;
    uint64_t last_second = INT64_MAX;
    crypto_hash_sha256_state start;
    TRY(request_number(request, "signature_expiration", 0, INT64_MAX, &last_second));
    if (last_second < (uint64_t)(realtime_ns() / NS_PER_SECOND))
        return refuse(request, PROBLEM_UNAUTHORIZED, "signature is already expired");
    TRY(hash_request(request, &start));

    /* Anyone can ask for this search, so it gets one processor at most. */
    static pthread_mutex_t search_lock = PTHREAD_MUTEX_INITIALIZER;
    LOCKED(&search_lock);
    json_auto_t *keys = json_array();
    CLEANUP(bytes_free) struct bytes list = {0};
    TRY(token_list(service->store, keys, &request->problem.words));
    TRY(sandbox_index_summarize(service->sandboxes, NULL, &(struct texts){0}, &list,
                                &request->problem.words));
    const struct sandbox_summary *sandboxes = (const void *)list.data;
    const char *expiry = request_query(request, "signature_expiration");
    size_t index;
    const json_t *key;
    json_array_foreach (keys, index, key) {
        const char *id = e2b_text_at(key, "id"), *tenant = e2b_text_at(key, "tenant");
        for (size_t i = 0; i < list.size / sizeof *sandboxes; i++) {
            if (!sandboxes[i].seed[0] || strcmp(sandboxes[i].tenant, tenant) != 0)
                continue;
            const struct sandbox_token token = derive(id, sandboxes[i].seed, TOKEN_FOR_ENVD);
            if (has_signed(&start, &token, expiry, signature))
                return name_sandbox(request, sandboxes[i].id.text)
                           ?: identify_by_token(request, token.text, TOKEN_FOR_ENVD, record);
        }
    }
    return refuse(request, PROBLEM_UNAUTHORIZED,
                  "the signature is wrong, or its sandbox or API key is gone");
}

struct port_host {
    char port[6];
    struct sandbox_id id;
};

static bool parse_host(const struct request *request, struct port_host *host)
{
    char dot = 0;
    return sscanf(request_header(request, "Host") ?: "", "%5[0-9]-%12[0-9a-fA-F]%c", host->port,
                  host->id.text, &dot) == 3 &&
           dot == '.' && strlen(host->id.text) == sizeof host->id.text - 1;
}

bool e2b_is_for_port(const struct request *request)
{
    return parse_host(request, &(struct port_host){0});
}

static int forward(struct request *request)
{
    struct port_host host;
    parse_host(request, &host);
    return port_forward(request, host.port, true);
}

const struct route e2b_port_route = {ANY_METHOD, "PORT-ID.DOMAIN", forward, ACCESS_E2B_PORT,
                                     MAX_PORT_BODY_BYTES};

static bool is_public(struct request *request, struct record *record)
{
    if (request->service->options->e2b_public_ports &&
        record_find(record, request->service->places, NULL, request->sandbox, &(struct error){0}) ==
            0 &&
        e2b_settings_of(record).may_be_public)
        return true;
    record_free(record);
    return false;
}

static int identify_for_port(struct request *request, struct record *record)
{
    struct port_host host;
    parse_host(request, &host);
    TRY(name_sandbox(request, host.id.text));
    const char *token = request_header(request, "E2B-Traffic-Access-Token");
    if (!token && is_public(request, record)) {
        request->caller = (struct caller){.actor = "anonymous", .role = ROLE_USER};
        snprintf(request->caller.tenant, sizeof request->caller.tenant, "%s", record->setup.tenant);
        return 0;
    }
    return identify_by_token(request, token, TOKEN_FOR_TRAFFIC, record);
}

static int identify_for_sandbox(struct request *request, struct record *record)
{
    enum access access = request->route->access;
    const char *token = request_header(request, "X-Access-Token");
    const char *signature = request_query(request, "signature");
    const char *id = request_header(request, "E2b-Sandbox-Id");
    if (access == ACCESS_E2B_PORT)
        return identify_for_port(request, record);
    if (access == ACCESS_E2B_FILES && !token && signature)
        return identify_by_signature(request, signature, record);
    if (id)
        TRY(name_sandbox(request, id));
    if (access == ACCESS_E2B_CONTEXTS && !token)
        return identify_by_token(request, request_header(request, "E2B-Traffic-Access-Token"),
                                 TOKEN_FOR_TRAFFIC, record);
    return identify_by_token(request, token, TOKEN_FOR_ENVD, record);
}

int e2b_authenticate(struct request *request)
{
    CLEANUP(record_free) struct record record = {0};
    int status = request->route->access == ACCESS_E2B_KEY ? identify_by_key(request)
                                                          : identify_for_sandbox(request, &record);
    if (status == 0 && request->caller.role == ROLE_REVIEWER)
        status = refuse(request, PROBLEM_FORBIDDEN, "a reviewer's token cannot use sandboxes");
    request->caller.role = ROLE_USER;
    if (status < 0)
        request->caller = (struct caller){0}; /* or the log would name one who proved nothing */
    TRY(status);
    if (record.is_paused && !e2b_settings_of(&record).auto_resume)
        return refuse(request, PROBLEM_BAD_GATEWAY, "sandbox %s is paused: connect to it",
                      record.id.text);
    return 0;
}
