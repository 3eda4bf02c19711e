/* Between jansson's values and Mayfly's own types. Constructors return NULL if memory runs out. */
#pragma once

#include <jansson.h>

#include "mayfly/common/sink.h"
#include "mayfly/common/texts.h"

/* A string of any bytes, with U+FFFD for what is not UTF-8. */
json_t *json_text(const char *data, size_t size);
json_t *json_any_string(const char *text);
json_t *json_base64(const char *data, size_t size);
json_t *json_texts(const struct texts *texts);

/* A member's string, or else "". `object` may be any value, or NULL. */
const char *json_string_at(const json_t *object, const char *key);

/* Adds the strings of an array. A missing or null value adds none; any other is -EINVAL. */
int json_read_texts(const json_t *array, struct texts *texts);

/* As json_loadb. A text in a mapping takes no memory meanwhile. */
json_t *json_parse(const struct bytes *text, size_t flags, json_error_t *mistake);

/* Cuts the quotation out of a mistake in a text that has the key "secrets". */
void json_hide_secrets(json_error_t *mistake, const char *text, size_t size);

/* No fewer than a text that is valid has, less one. Each costs jansson some hundred bytes. */
size_t json_count_values(const struct bytes *text);

/* These write a value as one line, with no newline. -ENOMEM for NULL. */
int json_pour(const json_t *value, struct sink sink);
int json_append(struct bytes *to, const json_t *value);
