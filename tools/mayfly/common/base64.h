/* Base64 with the usual alphabet. */
#pragma once

#include "mayfly/common/bytes.h"

/* The encoding with its padding, which the caller frees, or NULL if memory ran out. */
char *base64_encode(const char *data, size_t size);

/* Appends the same. */
int base64_append(struct bytes *to, const char *data, size_t size);

/* Appends what `text` encodes. -EINVAL if it is not base64 with its padding. */
int base64_append_decoded(struct bytes *to, const char *text, size_t length);
