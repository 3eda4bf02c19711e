#include "mayfly/common/base64.h"

#include <sodium/utils.h>
#include <string.h>

#include "vmm/base/cleanup.h"

int base64_append(struct bytes *to, const char *data, size_t size)
{
    size_t capacity = sodium_base64_encoded_len(size, sodium_base64_VARIANT_ORIGINAL);
    AUTO_FREE char *text = malloc(capacity);
    if (!text)
        return -ENOMEM;
    return bytes_append_text(to, sodium_bin2base64(text, capacity, (const unsigned char *)data,
                                                   size, sodium_base64_VARIANT_ORIGINAL));
}

int base64_append_decoded(struct bytes *to, const char *text)
{
    size_t length = strlen(text), size;
    AUTO_FREE unsigned char *data = malloc(length + 1);
    if (!data)
        return -ENOMEM;
    if (sodium_base642bin(data, length, text, length, NULL, &size, NULL,
                          sodium_base64_VARIANT_ORIGINAL) < 0)
        return -EINVAL;
    return bytes_append(to, data, size);
}
