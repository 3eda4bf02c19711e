#include "mayfly/job/upstream_proxy.h"

#include <ctype.h>
#include <sodium/utils.h>
#include <stdio.h>
#include <string.h>

#include "mayfly/common/bytes.h"
#include "vmm/base/cleanup.h"

#define SCHEME "http://"

/* As in curl, a % that begins no escape stands for itself. */
static int append_unescaped(struct bytes *to, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)text[i];
        if (byte == '%' && length - i > 2 && isxdigit((unsigned char)text[i + 1]) &&
            isxdigit((unsigned char)text[i + 2])) {
            sodium_hex2bin(&byte, 1, text + i + 1, 2, NULL, NULL, NULL);
            i += 2;
        }
        TRY(bytes_append(to, &byte, 1));
    }
    return 0;
}

static int read_login(struct upstream_proxy *proxy, const char *text, size_t length,
                      struct error *error)
{
    CLEANUP(bytes_free) struct bytes login = {0};
    int status = append_unescaped(&login, text, length);
    if (status == 0 && !memchr(text, ':', length))
        status = bytes_append_text(&login, ":")
                     ?: bytes_append_text(&login, getenv(UPSTREAM_PASSWORD_VARIABLE) ?: "");
    unsetenv(UPSTREAM_PASSWORD_VARIABLE);
    if (status < 0 || login.size > MAX_UPSTREAM_LOGIN_BYTES)
        return fail(error, E2BIG, "the user and password may have %d bytes in all",
                    MAX_UPSTREAM_LOGIN_BYTES);
    sodium_bin2base64(proxy->login, sizeof proxy->login, (unsigned char *)login.data, login.size,
                      sodium_base64_VARIANT_ORIGINAL);
    return 0;
}

static bool read_server(struct destination *server, const char *text)
{
    size_t length = strcspn(text, "/");
    if (length == 0 || length >= sizeof(struct destination_text) || strlen(text) > length + 1)
        return false;
    bool has_port = text[length - 1] != ']' && memchr(text, ':', length);
    char whole[sizeof(struct destination_text) + sizeof ":80"];
    snprintf(whole, sizeof whole, "%.*s%s", (int)length, text, has_port ? "" : ":80");
    return destination_parse(server, whole, &(struct error){0}) == 0 &&
           destination_is_exact(server);
}

int upstream_proxy_parse(struct upstream_proxy *proxy, const char *url, struct error *error)
{
    *proxy = (struct upstream_proxy){0};
    size_t scheme_length = strspn(url, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz45");
    if (strncasecmp(url, SCHEME, strlen(SCHEME)) == 0)
        url += strlen(SCHEME);
    else if (strncmp(url + scheme_length, "://", strlen("://")) == 0)
        return fail(error, EINVAL,
                    "only a proxy that speaks plain HTTP works, and its URL begins with " SCHEME);
    const char *at = strrchr(url, '@');
    if (!read_server(&proxy->server, at ? at + 1 : url))
        return fail(error, EINVAL, "give " SCHEME "HOST:PORT or " SCHEME "USER:PASSWORD@HOST:PORT");
    return at ? read_login(proxy, url, (size_t)(at - url), error) : 0;
}
