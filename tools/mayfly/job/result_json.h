/* A result as users read it. */
#pragma once

#include <jansson.h>

#include "mayfly/common/json_writer.h"
#include "mayfly/job/result.h"

/* What a front adds to a result. It borrows all. */
struct result_label {
    const char *job_id;  /* the service's, or NULL */
    uint64_t line;       /* a batch's, or 0 */
    uint64_t input_hash; /* of a batch's invalid job, or 0 */
    const char *id;
    /* JSON text, or empty or NULL. It is put in as it is, because parsing would round numbers that
     * the caller wants back untouched. */
    const struct blob *meta;
    bool ends_line;
};

/* Writes the result as one line of JSON, piece by piece, and in one piece if it is under 64K. */
int result_write(const struct result *result, const struct result_label *label, struct sink sink);

/* It goes before the verdict, where a resume looks for it. */
void result_write_input_hash(struct json_writer *writer, const struct result_label *label);

/* The name of its `os_error`, such as "ENOENT", or NULL if it has none. */
const char *result_errno_name(const struct result *result);

/* Its "message", and its "wall_ms" or "cpu_ms". */
json_t *result_words(const struct error *words);
double result_milliseconds(int64_t ns);
