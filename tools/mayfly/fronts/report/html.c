#include "mayfly/fronts/report/html.h"

#include <sodium/crypto_hash_sha256.h>
#include <sodium/utils.h>
#include <string.h>

#include "guest/protocol/embed.h"
#include "mayfly/common/text.h"
#include "vmm/base/cleanup.h"

#define PIECE_BYTES 256
#define MAX_ESCAPE_GROWTH 4 /* one byte becomes \x1b */
#define MIN_BAR_PERCENT 0.6 /* so that one job among a million shows */

EMBED_FILE(report_style, "tools/mayfly/fronts/report/page.css");

void html_begin(FILE *to, const char *title)
{
    unsigned char hash[crypto_hash_sha256_BYTES];
    char base64[2 * sizeof hash];
    crypto_hash_sha256(hash, (const unsigned char *)report_style, strlen(report_style));
    sodium_bin2base64(base64, sizeof base64, hash, sizeof hash, sodium_base64_VARIANT_ORIGINAL);
    fprintf(to,
            "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
            "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
            "style-src 'sha256-%s'; base-uri 'none'; form-action 'none'\">\n"
            "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n",
            base64);
    html_wrap(to, "<title>", title, " - Mayfly report</title>\n");
    fprintf(to, "<style>%s</style>\n</head>\n<body>\n<main>\n", report_style);
}

void html_end(FILE *to)
{
    fputs("</main>\n</body>\n</html>\n", to);
}

static void write_piece(FILE *to, const char *data, size_t size)
{
    char shown[PIECE_BYTES * MAX_ESCAPE_GROWTH + sizeof "..."];
    text_escape(shown, sizeof shown, data, size);
    for (const char *at = shown; *at; at++) {
        if (strchr("<>&\"'", *at))
            fprintf(to, "&#%d;", *at);
        else
            fputc(*at, to);
    }
}

void html_write(FILE *to, const char *data, size_t size)
{
    for (size_t length; size > 0; data += length, size -= length) {
        size_t most = size > PIECE_BYTES ? text_whole_length(data, PIECE_BYTES) : size;
        for (length = 0; length < most && data[length] != '\n' && data[length] != '\t';)
            length++;
        write_piece(to, data, length);
        if (length < most)
            fputc(data[length++], to);
    }
}

void html_wrap(FILE *to, const char *before, const char *text, const char *after)
{
    fputs(before, to);
    html_write(to, text, strlen(text));
    fputs(after, to);
}

static double write_part(FILE *to, const char *class, double start, double amount, double scale)
{
    if (amount <= 0)
        return 0;
    double width = MAX(100 * amount / scale, MIN_BAR_PERCENT);
    fprintf(to, "<rect class=\"%s\" x=\"%.2f%%\" width=\"%.2f%%\" height=\"100%%\"/>", class,
            MIN(start, 100 - width), width);
    return width;
}

void html_bar(FILE *to, double passed, double others, double scale)
{
    fputs("<svg class=\"bar\" aria-hidden=\"true\">", to);
    write_part(to, "others", write_part(to, "passed", 0, passed, scale), others, scale);
    fputs("</svg>", to);
}

void html_count(FILE *to, uint64_t count)
{
    if (count >= 1000)
        html_count(to, count / 1000);
    fprintf(to, count >= 1000 ? ",%03u" : "%u", (unsigned)(count % 1000));
}
