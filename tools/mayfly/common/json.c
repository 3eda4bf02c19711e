#include "mayfly/common/json.h"

#include <string.h>

#include "mayfly/common/base64.h"
#include "mayfly/common/text.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"

#define EVICTION_STEP_BYTES (256 << 10)

json_t *json_text(const char *data, size_t size)
{
    if (text_is_utf8(data, size))
        return json_stringn_nocheck(data ?: "", size);
    CLEANUP(bytes_free) struct bytes repaired = {0};
    if (text_append_repaired(&repaired, data, size) < 0)
        return NULL;
    return json_stringn_nocheck(repaired.data, repaired.size);
}

void json_hide_secrets(json_error_t *mistake, const char *text, size_t size)
{
    char *quote = strstr(mistake->text, " near ");
    if (quote && text && memmem(text, size, "ecrets\"", strlen("ecrets\"")))
        *quote = '\0';
}

json_t *json_any_string(const char *text)
{
    return json_text(text, strlen(text));
}

json_t *json_base64(const char *data, size_t size)
{
    AUTO_FREE char *text = base64_encode(data, size);
    return text ? json_string_nocheck(text) : NULL;
}

json_t *json_texts(const struct texts *texts)
{
    json_auto_t *array = json_array();
    for (size_t i = 0; i < texts->count; i++)
        if (json_array_append_new(array, json_text(texts->items[i], strlen(texts->items[i]))) < 0)
            return NULL;
    return json_incref(array);
}

const char *json_string_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

int json_read_texts(const json_t *array, struct texts *texts)
{
    if (array && !json_is_null(array) && !json_is_array(array))
        return -EINVAL;
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *item = json_array_get(array, i);
        const char *text = json_string_value(item);
        if (!text || strlen(text) != json_string_length(item))
            return -EINVAL;
        TRY(texts_add(texts, text));
    }
    return 0;
}

struct feeding {
    const struct bytes *text;
    size_t at;
    const char *first_nul;
};

static size_t feed(void *to, size_t capacity, void *context)
{
    struct feeding *feeding = context;
    size_t size = MIN(capacity, feeding->text->size - feeding->at);
    memcpy(to, feeding->text->data + feeding->at, size);
    feeding->first_nul =
        feeding->first_nul ?: memchr(feeding->text->data + feeding->at, '\0', size);
    feeding->at += size;
    if (feeding->at % EVICTION_STEP_BYTES < size)
        bytes_evict(feeding->text);
    return size;
}

json_t *json_parse(const struct bytes *text, size_t flags, json_error_t *mistake)
{
    struct feeding feeding = {.text = text};
    json_error_t own;
    mistake = mistake ?: &own;
    json_t *value = text->mapping ? json_load_callback(feed, &feeding, flags, mistake)
                                  : json_loadb(text->data, text->size, flags, mistake);
    if (text->mapping)
        bytes_evict(text);
    if (!value)
        return NULL;
    /* jansson overlooks a NUL that follows a number, and callers pass the text on as JSON. */
    size_t size = MIN((size_t)mistake->position, text->size);
    const char *nul = text->mapping ? feeding.first_nul : memchr(text->data, '\0', size);
    if (!nul || nul >= text->data + size)
        return value;
    json_decref(value);
    snprintf(mistake->text, sizeof mistake->text, "a NUL character outside a string");
    return NULL;
}

size_t json_count_values(const struct bytes *text)
{
    size_t values = 0;
    bool quoted = false, is_escaped = false;
    for (size_t i = 0; i < text->size; i++) {
        char byte = text->data[i];
        quoted ^= byte == '"' && !is_escaped;
        values += !quoted && (byte == ',' || byte == '[' || byte == '{');
        is_escaped = byte == '\\' && !is_escaped;
        if ((i + 1) % EVICTION_STEP_BYTES == 0 || i + 1 == text->size)
            bytes_evict(text);
    }
    return values;
}

struct pouring {
    struct sink sink;
    int status;
};

static int pour_piece(const char *data, size_t size, void *context)
{
    struct pouring *pouring = context;
    pouring->status = pouring->status ?: sink_write(pouring->sink, data, size);
    return pouring->status < 0 ? -1 : 0;
}

int json_pour(const json_t *value, struct sink sink)
{
    struct pouring pouring = {.sink = sink};
    size_t flags = JSON_ENCODE_ANY | JSON_REAL_PRECISION(15);
    if (!value || json_dump_callback(value, pour_piece, &pouring, flags) < 0)
        return pouring.status ?: -ENOMEM;
    return pouring.status;
}

int json_append(struct bytes *to, const json_t *value)
{
    return json_pour(value, sink_to_bytes(to));
}
