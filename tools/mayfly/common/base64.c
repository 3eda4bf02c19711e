#include "mayfly/common/base64.h"

#include <sodium/utils.h>

#include "vmm/base/cleanup.h"

char *base64_encode(const char *data, size_t size)
{
    size_t capacity = sodium_base64_encoded_len(size, sodium_base64_VARIANT_ORIGINAL);
    char *text = malloc(capacity);
    if (!text)
        return NULL;
    return sodium_bin2base64(text, capacity, (const unsigned char *)(data ?: ""), size,
                             sodium_base64_VARIANT_ORIGINAL);
}

int base64_append(struct bytes *to, const char *data, size_t size)
{
    AUTO_FREE char *text = base64_encode(data, size);
    return text ? bytes_append_text(to, text) : -ENOMEM;
}

int base64_append_decoded(struct bytes *to, const char *text, size_t length)
{
    size_t size;
    AUTO_FREE unsigned char *data = malloc(length + 1);
    if (!data)
        return -ENOMEM;
    if (sodium_base642bin(data, length, text, length, NULL, &size, NULL,
                          sodium_base64_VARIANT_ORIGINAL) < 0)
        return -EINVAL;
    return bytes_append(to, data, size);
}
