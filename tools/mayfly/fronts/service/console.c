/* Serves the files in console/. They are public: all that the console shows, it gets from the API
 * with its user's token. */
#include <string.h>

#include "guest/protocol/embed.h"
#include "mayfly/fronts/service/route.h"
#include "vmm/base/cleanup.h"

#define CONSOLE_FILES(FILE)                  \
    FILE(index, "html", "text/html")         \
    FILE(icon, "svg", "image/svg+xml")       \
    FILE(style, "css", "text/css")           \
    FILE(api, "js", "text/javascript")       \
    FILE(approvals, "js", "text/javascript") \
    FILE(audit, "js", "text/javascript")     \
    FILE(dom, "js", "text/javascript")       \
    FILE(jobs, "js", "text/javascript")      \
    FILE(main, "js", "text/javascript")      \
    FILE(overview, "js", "text/javascript")  \
    FILE(plots, "js", "text/javascript")     \
    FILE(sandboxes, "js", "text/javascript")

#define EMBED(stem, suffix, type) \
    EMBED_FILE(console_##stem, "tools/mayfly/fronts/service/console/" #stem "." suffix);
#define LIST(stem, suffix, type) \
    {#stem "." suffix, type "; charset=utf-8", console_##stem, console_##stem##_end},

CONSOLE_FILES(EMBED)

static const struct console_file {
    const char *name, *type, *start, *end;
} files[] = {CONSOLE_FILES(LIST)};

#define CONTENT_POLICY                                                                  \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "         \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " \
    "require-trusted-types-for 'script'"

static int get_file(struct request *request)
{
    for (const struct console_file *file = files; file < files + ARRAY_LENGTH(files); file++) {
        if (strcmp(file->name, request->parameters[0] ?: "index.html") != 0)
            continue;
        TRY(reply_constant(request, file->type, file->start, (size_t)(file->end - file->start)));
        TRY(reply_header(request, "Content-Security-Policy", CONTENT_POLICY));
        TRY(reply_header(request, "X-Frame-Options", "DENY"));
        TRY(reply_header(request, "Cross-Origin-Opener-Policy", "same-origin"));
        return reply_header(request, "Referrer-Policy", "no-referrer");
    }
    return refuse(request, PROBLEM_NOT_FOUND, "the console has no such file: go to /console/");
}

/* The address is relative, as all the console's are, so that it works beneath a proxy's prefix. */
static int add_slash(struct request *request)
{
    return reply_bytes(request, 308, NULL, "", 0) ?: reply_header(request, "Location", "console/");
}

const struct route console_routes[] = {
    {"GET", "/console", add_slash, ACCESS_OPEN, 0},
    {"GET", "/console/", get_file, ACCESS_OPEN, 0},
    {"GET", "/console/{name}", get_file, ACCESS_OPEN, 0},
    {0},
};
