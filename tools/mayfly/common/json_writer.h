/* Writes JSON through a sink, as json_append would, but with strings that come from blobs. The
 * first failure is kept for json_writer_finish, and nothing is written after it. */
#pragma once

#include <jansson.h>

#include "mayfly/common/blob.h"

/* What fits in the buffer reaches the sink in one piece. */
struct json_writer {
    struct sink sink;
    int status;
    bool has_sibling;
    size_t used;
    char buffer[64 << 10];
};

void json_writer_start(struct json_writer *writer, struct sink sink);
int json_writer_finish(struct json_writer *writer);

/* Below, `key` is UTF-8, or NULL outside an object. `bracket` is one of {, [, } and ]. */
void json_write_open(struct json_writer *writer, const char *key, char bracket);
void json_write_close(struct json_writer *writer, char bracket);

/* Releases `value`, and takes NULL to mean that memory ran out. */
void json_write(struct json_writer *writer, const char *key, json_t *value);

/* `text` is JSON already. */
void json_write_verbatim(struct json_writer *writer, const char *key, const char *text,
                         size_t size);

/* The same, but an empty or NULL blob is null. */
void json_write_blob(struct json_writer *writer, const char *key, const struct blob *text);

/* As json_text. Returns whether all was UTF-8. */
bool json_write_text(struct json_writer *writer, const char *key, const struct blob *text);
void json_write_base64(struct json_writer *writer, const char *key, const struct blob *data);

void json_write_newline(struct json_writer *writer);
