/* A parsed file of settings that can still name the line of each of its parts, which jansson
 * forgets. */
#pragma once

#include <jansson.h>

#include "mayfly/common/bytes.h"
#include "vmm/base/error.h"

/* Starts as all zeros, and owns only `root`. */
struct document {
    const char *noun; /* what goes before its path in a message, as "the policy" */
    const char *path;
    const struct bytes *text;
    json_t *root;
    struct error *error;
};

/* The file must hold one object. A key that appears twice in an object is a mistake. */
int document_open(struct document *document, const char *noun, const char *path,
                  const struct bytes *text, struct error *error);

/* Fails with the path, a line and the cause. The line is that of `key` in the object `within`, or
 * with no key, that on which the object or array `within` begins. */
int document_fail(const struct document *document, const json_t *within, const char *key,
                  const char *format, ...) __attribute__((format(printf, 4, 5)));

void document_close(struct document *document);
