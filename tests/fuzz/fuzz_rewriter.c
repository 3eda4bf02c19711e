/* A hostile job and a careless server on one intercepted connection. An input is text, in which a
 * few control bytes have a meaning. The job never gets the value, and the server gets only whole
 * HTTP, with the value only in requests for its own site. */
#include <assert.h>
#include <string.h>

#include "mayfly/network/intercept/rewriter.h"
#include "tests/fuzz/target.h"
#include "vmm/base/cleanup.h"

#define VALUE_START "Zq8v-value"
#define VALUE_END "-Kx3w"
#define VALUE VALUE_START VALUE_END
#define PLACEHOLDER "mayfly_secret_0"
#define FRAMES_FOLLOW "Upgrade: websocket\r\nConnection: Upgrade\r\n\r\n"

enum script_byte {
    SCRIPT_SWITCH = 1, /* ends a piece, and gives the turn to the other side */
    SCRIPT_CUT,        /* ends a piece */
    SCRIPT_FIRST_HALF, /* of the value from the server, and for the job the whole placeholder */
    SCRIPT_SECOND_HALF,
};

static bool holds_value(const struct bytes *bytes)
{
    return bytes->data && memmem(bytes->data, bytes->size, VALUE, strlen(VALUE));
}

static void check_request(const struct http_head *head, const struct rewrite_rules *rules)
{
    bool has_value = false;
    size_t hosts = 0;
    for (size_t i = 0; i < head->field_count; i++) {
        has_value |= strstr(head->fields[i].value, VALUE) != NULL;
        hosts += strcasecmp(head->fields[i].name, "Host") == 0;
    }
    const char *host = http_find(head, "Host");
    if (has_value)
        assert(head->target[0] == '/' && hosts == 1 && strncasecmp(host, "a.test", 6) == 0 &&
               strspn(host + 6, ".:043") == strlen(host + 6));
    if (rules->upstream)
        assert(strncmp(head->target, "http://a.test:443/", 18) == 0 && hosts == 1);
    assert(!strstr(head->target, VALUE));
}

static void check_requests(struct bytes *sent, const struct rewrite_rules *rules)
{
    CLEANUP(http_reader_free) struct http_reader server = {.reads_requests = true};
    int event;
    while ((event = http_read(&server, sent)) > 0) {
        if (event == HTTP_HAS_HEAD)
            check_request(&server.head, rules);
        /* What follows may be frames. */
        if (event == HTTP_HAS_HEAD && http_find(&server.head, "Upgrade"))
            return;
    }
    /* The few headers that are added can take a request past the limit on those. */
    assert(event == HTTP_NEEDS_MORE || strstr(server.mistake, "headers") ||
           strstr(server.mistake, "larger"));
    assert(!holds_value(&server.body));
}

static void check_replies(struct bytes *received)
{
    /* In frames, a length can spell the value's first letter. test_redactor.c checks those. */
    const char *frames =
        memmem(received->data ?: "", received->size, FRAMES_FOLLOW, strlen(FRAMES_FOLLOW));
    if (frames)
        received->size = (size_t)(frames - received->data);
    assert(!holds_value(received));
    CLEANUP(http_reader_free) struct http_reader client = {0};
    int event;
    do {
        event = http_read(&client, received);
        assert(!holds_value(&client.body));
        bytes_drop(&client.body, client.body.size);
    } while (event > 0 && client.head.status != 101 && client.head.framing != FRAMING_UNTIL_CLOSE);
}

static void play(struct rewriter *rewriter, const uint8_t *data, size_t size, struct bytes *typed)
{
    bool is_server = false;
    for (size_t i = 0; i < size; i++) {
        struct bytes *to = is_server ? &rewriter->from_server : &rewriter->from_client;
        if (data[i] == SCRIPT_FIRST_HALF) {
            bytes_append_text(to, is_server ? VALUE_START : PLACEHOLDER);
        } else if (data[i] == SCRIPT_SECOND_HALF) {
            bytes_append_text(to, is_server ? VALUE_END : "");
        } else if (data[i] == 0 || data[i] > SCRIPT_SECOND_HALF) {
            bytes_append(to, &data[i], 1);
            bytes_append(typed, &data[i], !is_server);
        } else {
            rewriter_run(rewriter);
            is_server ^= data[i] == SCRIPT_SWITCH;
        }
    }
    rewriter_run(rewriter);
    rewriter_end_server(rewriter);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct proxy_secret secret = {.placeholder = {PLACEHOLDER}, .value = VALUE};
    static const struct upstream_proxy upstream = {.login = "bWU6cGFzcw=="};
    for (size_t secret_count = 0; secret_count < 2; secret_count++) {
        const struct rewrite_rules rules = {.destination = {.host = "a.test", .port = 443},
                                            .secrets = {&secret},
                                            .secret_count = secret_count,
                                            .upstream = secret_count ? NULL : &upstream};
        CLEANUP(rewriter_free) struct rewriter rewriter;
        CLEANUP(bytes_free) struct bytes typed = {0};
        if (rewriter_open(&rewriter, &rules) < 0)
            abort();
        play(&rewriter, data, size, &typed);
        /* A fuzzer can learn the value from comparisons, as no job can. */
        if (typed.size == 0 || !memchr(typed.data, VALUE[0], typed.size))
            check_requests(&rewriter.to_server, &rules);
        if (secret_count > 0)
            check_replies(&rewriter.to_client);
    }
    return 0;
}
