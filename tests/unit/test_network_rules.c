/* Destinations, addresses and requests as functions: nothing here makes a connection. */
#include "tests/unit/unit.h"

#include <stdio.h>
#include <string.h>

#include "guest/init/proxy_reply.h"
#include "guest/init/proxy_request.h"
#include "mayfly/common/base64.h"
#include "mayfly/job/address.h"
#include "mayfly/job/destination.h"
#include "mayfly/job/traffic.h"
#include "mayfly/job/upstream_proxy.h"
#include "vmm/base/cleanup.h"

static struct destination parsed(const char *text)
{
    struct destination destination;
    struct error error;
    if (destination_parse(&destination, text, &error) < 0)
        fail_msg("%s", error.text);
    return destination;
}

TEST(every_spelling_of_a_place_has_one_value)
{
    static const char *const spellings[][2] = {
        {"Example.COM.:443", "example.com:443"},
        {"*.Example.com:080", "*.example.com:80"},
        {"2130706433:1", "127.0.0.1:1"},
        {"0X7F.1:1", "127.0.0.1:1"},
        {"0177.0.0.01.:1", "127.0.0.1:1"},
        {"[::FFFF:7f00:1]:1", "127.0.0.1:1"},
        {"*:*", "*:*"},
        {"*:0443", "*:443"},
        {"[0:0::0:1]:65535", "[::1]:65535"},
        {"1.2.3.4.example:1", "1.2.3.4.example:1"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(spellings); i++) {
        struct destination destination = parsed(spellings[i][0]);
        assert_string_equal(destination_format(&destination).text, spellings[i][1]);
    }
}

TEST(what_is_no_destination_is_refused)
{
    /* clang-format off */
    static const char *const mistakes[] = {
        "", ":", ":80", "a", "a:", "a:0", "a:65536", "a:+1", "a:1 ", "a:*", "*:0", "*.:80", ".:80",
        "a.*.b:80", "*a.b:80", "*.1.2.3:80", "a..b:80", ".a:80", "a b:80", "a\\046b:80", "u@a:80",
        "https://a:443", "10.0.0.0/8:80", "::1:80", "[:80", "[]:80", "[::1:80", "[1.2.3.4]:80",
        "[fe80::1%lo]:80", "1.2.3.256:80", "1.2.3.4.5:80", "a.1:80", "a.0x1:80", "\xc3\xa9.fr:80",
    };
    /* clang-format on */
    struct destination destination;
    struct error error;
    for (size_t i = 0; i < ARRAY_LENGTH(mistakes); i++)
        if (destination_parse(&destination, mistakes[i], &error) != -EINVAL)
            fail_msg("%s was taken", mistakes[i]);
}

static bool covers(const char *wide, const char *narrow)
{
    struct destination one = parsed(wide), other = parsed(narrow);
    return destination_covers(&one, &other);
}

TEST(a_domain_covers_what_is_under_it_and_no_more)
{
    assert_true(covers("*.b.c:1", "a.b.c:1"));
    assert_true(covers("*.b.c:1", "x.a.b.c:1"));
    assert_true(covers("*.b.c:1", "*.a.b.c:1"));
    assert_true(covers("*.b.c:1", "*.b.c:1"));
    assert_false(covers("*.b.c:1", "b.c:1"));
    assert_false(covers("*.b.c:1", "ab.c:1"));
    assert_false(covers("*.b.c:1", "a.b.c.d:1"));
    assert_false(covers("*.b.c:1", "a.b.c:2"));
    assert_false(covers("*.b.c:1", "*.c:1"));
    assert_false(covers("b.c:1", "*.b.c:1"));
    assert_false(covers("b.c:1", "a.b.c:1"));
    assert_false(covers("localhost:1", "127.0.0.1:1"));
}

TEST(a_star_covers_every_name_and_only_public_addresses)
{
    static const char *const covered[] = {"a:1", "*.a:1", "*:1", "203.0.113.1:1", "[2003::1]:1"};
    static const char *const inner[] = {"127.0.0.1:1", "10.0.0.1:1",  "169.254.169.254:1",
                                        "0:1",         "[fd00::1]:1", "[64:ff9b::808:808]:1"};
    for (size_t i = 0; i < ARRAY_LENGTH(covered); i++)
        assert_true(covers("*:1", covered[i]) && covers("*:*", covered[i]) &&
                    !covers("*:2", covered[i]));
    for (size_t i = 0; i < ARRAY_LENGTH(inner); i++)
        assert_false(covers("*:1", inner[i]) || covers("*:*", inner[i]));
    assert_false(covers("*:1", "*:*") || covers("*.a:1", "*:1") || covers("a:1", "*:1"));
}

static void expect_upstream(const char *url, const char *server, const char *login)
{
    struct upstream_proxy proxy;
    assert_int_equal(upstream_proxy_parse(&proxy, url, &(struct error){0}), server ? 0 : -EINVAL);
    CLEANUP(bytes_free) struct bytes decoded = {0};
    if (!server)
        return;
    assert_int_equal(base64_append_decoded(&decoded, proxy.login, strlen(proxy.login)), 0);
    assert_string_equal(destination_format(&proxy.server).text, server);
    assert_string_equal(decoded.data, login);
}

TEST(an_upstream_proxy_is_spelled_as_in_proxy_variables)
{
    expect_upstream("HTTP://Proxy.test/", "proxy.test:80", "");
    expect_upstream("[::1]:3128", "[::1]:3128", "");
    expect_upstream("http://a%5Cb:p%40%:/@x@[::1]", "[::1]:80", "a\\b:p@%:/@x");
    expect_upstream("http://proxy.test/wpad.dat", NULL, NULL);
    expect_upstream("socks5h://proxy.test:1080", NULL, NULL);
    expect_upstream("http://*.test:1", NULL, NULL);
}

/* `kind` is a word of the reason, or NULL for public addresses. */
static void expect_addresses(const char *kind, const char *hosts)
{
    for (size_t length; (length = strcspn(hosts, " ")) > 0; hosts += length + !!hosts[length]) {
        char text[64];
        snprintf(text, sizeof text, "%.*s:1", (int)length, hosts);
        struct destination destination = parsed(text);
        const char *why = address_why_not_public(&destination.address);
        if (kind ? !why || !strstr(why, kind) : why != NULL)
            fail_msg("%s is %s", text, why ?: "public");
    }
}

TEST(inner_addresses_are_known_in_any_spelling)
{
    expect_addresses("loopback", "127.0.0.1 127.255.255.255 0x7f000001 [::1] [::ffff:127.0.0.1]");
    expect_addresses("unspecified", "0 0.255.0.1 [::] [::ffff:0:0]");
    expect_addresses("private", "10.0.0.0 012.1 172.16.0.0 172.31.255.255 192.168.0.1 198.19.0.1 "
                                "[fc00::] [fdff::1] [fec0::1] [::ffff:a00:1]");
    expect_addresses("link-local", "169.254.0.0 169.254.255.255 2851995649 [fe80::1] [febf::1]");
    expect_addresses("carrier", "100.64.0.0 100.127.255.255");
    expect_addresses("multicast", "224.0.0.1 239.255.255.255 [ff02::1]");
    expect_addresses("reserved", "240.0.0.1 255.255.255.255 192.0.0.1 [100::1] [4000::1]");
    expect_addresses("inside", "[::10.0.0.1] [::ffff:0:10.0.0.1] [64:ff9b::10.0.0.1] "
                               "[64:ff9b:1::1] [2002:a00:1::] [2001:0:1::1] "
                               "[2001:db8::5efe:10.0.0.1] [2001:db8::200:5efe:10.0.0.1]");
}

TEST(the_neighbours_of_those_ranges_are_public)
{
    expect_addresses(NULL, "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 "
                           "126.255.255.255 128.0.0.0 169.253.255.255 169.255.0.0 172.15.255.255 "
                           "172.32.0.0 192.167.255.255 192.169.0.0 223.255.255.255 "
                           "[::ffff:203.0.113.1] [2001:200::1] [2003::1] [3fff::1]");
}

TEST(the_list_of_refusals_is_bounded)
{
    AUTO_FREE struct traffic *traffic = calloc(2, sizeof *traffic);
    for (int i = 0; i < 100; i++) {
        char name[16];
        snprintf(name, sizeof name, "%d", i);
        traffic_list_refusal(traffic, name, "no", 1);
    }
    assert_int_equal(traffic->refusal_count, MAX_LISTED_REFUSALS);
    traffic[1] = traffic[0];
    traffic_list_refusal(traffic, "99", "no", 2);
    traffic_subtract(traffic, &traffic[1]);
    assert_int_equal(traffic->refusal_count, 1);
    assert_string_equal(traffic->refusals[0].destination, "99");
    assert_int_equal(traffic->refusals[0].count, 2);
}

static void expect_request(const char *sent, int status, const char *destination,
                           const char *passed_on)
{
    struct proxy_request request = {.size = strlen(sent)};
    memcpy(request.bytes, sent, request.size);
    assert_int_equal(proxy_request_parse(&request), status);
    if (status <= 0)
        return;
    assert_string_equal(request.destination, destination);
    request.bytes[request.size] = '\0';
    assert_string_equal(request.bytes, passed_on);
}

TEST(a_request_to_the_proxy_becomes_one_for_the_server)
{
    expect_request("CONNECT a:443 HTTP/1.1\r\nHost: a\r\n\r\nearly", 1, "a:443", "early");
    expect_request("POST http://u:p@a?q HTTP/1.1\r\nHost: a\r\nproxy-connection: x\r\n"
                   "Connection: keep-alive\r\n\r\nbody",
                   1, "a:80", "POST /?q HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\nbody");
    expect_request("GET http://[::1]/ HTTP/1.0\n\n", 1, "[::1]:80",
                   "GET / HTTP/1.0\nConnection: close\r\n\r\n");
    expect_request("GET http://a:8/ HTTP/1.1\r\nUpgrade: w\r\nConnection: Upgrade\r\n\r\n", 1,
                   "a:8", "GET / HTTP/1.1\r\nUpgrade: w\r\nConnection: Upgrade\r\n\r\n");
    expect_request("GET http://a/ HTTP/1.1\r\n", 0, NULL, NULL);
    expect_request("GET / HTTP/1.1\r\n\r\n", -EINVAL, NULL, NULL);
    expect_request("\n\n", -EINVAL, NULL, NULL);
}

TEST(the_closing_header_follows_the_final_status_line_however_it_is_cut)
{
    static const char *const cases[][2] = {
        {"HTTP/1.1 200 OK\r\n", "A: b\r\n\r\nHTTP/1.1 200 OK\r\n"},
        {"HTTP/1.0 404\n", "\n"},
        {"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nLink: a\r\n\r\nHTTP/1.1 204 \r\n", ""},
        {"", "HTTP/1.1 101 Switching\r\n\r\nHTTP/1.1 200 OK\r\n"},
        {"", "SSH-2.0-some-server\r\nHTTP/1.1 200 OK\r\n"},
        {"", "HTTP/1.1\r\n"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        char text[200];
        size_t size = (size_t)snprintf(text, sizeof text, "%s%s", cases[i][0], cases[i][1]);
        for (size_t cut = 0; cut <= size; cut++) {
            struct proxy_reply reply = {.is_awaited = true};
            size_t first = proxy_reply_scan(&reply, text, cut);
            size_t second = proxy_reply_scan(&reply, text + cut, size - cut);
            assert_int_equal(second ? cut + second : first, strlen(cases[i][0]));
            assert_false(first && second);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_closing_header_follows_the_final_status_line_however_it_is_cut),
        cmocka_unit_test(every_spelling_of_a_place_has_one_value),
        cmocka_unit_test(what_is_no_destination_is_refused),
        cmocka_unit_test(a_domain_covers_what_is_under_it_and_no_more),
        cmocka_unit_test(a_star_covers_every_name_and_only_public_addresses),
        cmocka_unit_test(an_upstream_proxy_is_spelled_as_in_proxy_variables),
        cmocka_unit_test(inner_addresses_are_known_in_any_spelling),
        cmocka_unit_test(the_neighbours_of_those_ranges_are_public),
        cmocka_unit_test(the_list_of_refusals_is_bounded),
        cmocka_unit_test(a_request_to_the_proxy_becomes_one_for_the_server),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
