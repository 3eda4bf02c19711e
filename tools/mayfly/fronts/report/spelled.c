#include "mayfly/fronts/report/spelled.h"

#include <errno.h>
#include <string.h>

struct spelled spelled_member(const struct json_members *members)
{
    return (struct spelled){members->value, members->value_text, members->value_size};
}

bool spelled_is_given(struct spelled spelled)
{
    return spelled.value && !json_is_null(spelled.value);
}

int spelled_items_next(struct spelled_items *items)
{
    json_t *value = json_array_get(items->array.value, items->count);
    if (!value)
        return 0;
    const char *text = items->count ? items->item.text + items->item.size : items->array.text + 1;
    text += strspn(text, ", \t\r\n");
    /* The text has been parsed before. This only finds where the item ends. */
    size_t rest = (size_t)(items->array.text + items->array.size - text);
    size_t flags =
        JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL;
    json_error_t end;
    json_auto_t *again = json_loadb(text, rest, flags, &end);
    if (!again)
        return -ENOMEM;
    items->item = (struct spelled){value, text, (size_t)end.position};
    items->count++;
    return 1;
}
