/* What a model is shown of results and files, cut to fit its context. `content` is a JSON array of
 * MCP's content blocks, and `budget` the most bytes of one stream or file. */
#pragma once

#include <jansson.h>

#include "mayfly/job/result.h"

int mcp_content_add_text(json_t *content, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The verdict, the start and end of each stream, and the files, of which pictures are shown. */
int mcp_content_add_result(json_t *content, const struct result *result, size_t budget);

/* A picture whole. Anything else from `offset`, as text or else base64, with where to go on. */
int mcp_content_add_file(json_t *content, const struct bytes *file, size_t offset, size_t budget);
