/* What a model is shown of results and files, cut to fit its context. `content` is a JSON array of
 * MCP's content blocks, and `budget` the most bytes of one stream or file. */
#pragma once

#include <jansson.h>

#include "mayfly/job/result.h"

int mcp_content_add_text(json_t *content, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

int mcp_content_add_json(json_t *content, const json_t *value);

/* Cuts the text at `key`, if there is one, to its start and end. */
int mcp_cut_member(json_t *object, const char *key, size_t budget);

/* Adds the result's main fields to an object. */
int mcp_describe_result(json_t *object, const struct result *result, size_t budget);

/* The verdict, the start and end of each stream, and the files, of which pictures are shown. */
int mcp_content_add_result(json_t *content, const struct result *result, size_t budget);

/* A picture whole. Anything else from `offset`, as text or else base64, with where to go on. */
int mcp_content_add_file(json_t *content, const struct bytes *file, size_t offset, size_t budget);
