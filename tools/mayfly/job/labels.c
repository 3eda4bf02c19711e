#include "mayfly/job/labels.h"

#include <string.h>

#include "mayfly/common/bytes.h"
#include "mayfly/common/text.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

int set_label(void *field, const char *text, struct error *error)
{
    struct texts *labels = field;
    if (text[0] == '=' || !strchr(text, '=') || !text_is_utf8(text, strlen(text)))
        return fail(error, EINVAL, "'%s' is not KEY=VALUE, in UTF-8", escaped(text).text);
    if (texts_assign(labels, text) < 0)
        return fail(error, ENOMEM, "there is no memory for the label");
    size_t size = 0;
    for (size_t i = 0; i < labels->count; i++)
        size += strlen(labels->items[i]);
    if (labels->count > MAX_LABELS || size > MAX_LABEL_BYTES)
        return fail(error, E2BIG, "a sandbox has at most %d labels, of %s in all", MAX_LABELS,
                    format_size(MAX_LABEL_BYTES).text);
    return 0;
}

int labels_read_json(struct texts *labels, json_t *object, struct error *error)
{
    if (object && !json_is_null(object) && !json_is_object(object))
        return fail(error, EINVAL, "it must be an object whose values are strings");
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        const char *text = json_string_value(value);
        if (!text || strlen(text) != json_string_length(value) || strchr(key, '='))
            return fail(error, EINVAL, "'%s' needs a string with no NUL, and a key with no '='",
                        escaped(key).text);
        CLEANUP(bytes_free) struct bytes label = {0};
        TRY(bytes_append_format(&label, "%s=%s", key, text));
        TRY(set_label(labels, label.data, error));
    }
    return 0;
}

json_t *labels_to_json(const struct texts *labels)
{
    json_auto_t *object = json_object();
    for (size_t i = 0; i < labels->count; i++) {
        const char *label = labels->items[i];
        size_t length = strcspn(label, "=");
        if (json_object_setn_new(object, label, length, json_string(label + length + 1)) < 0)
            return NULL;
    }
    return json_incref(object);
}

static bool has_label(const struct texts *labels, const char *wanted)
{
    size_t length = strlen(wanted);
    char end = strchr(wanted, '=') ? '\0' : '=';
    for (size_t i = 0; i < labels->count; i++)
        if (strncmp(labels->items[i], wanted, length) == 0 && labels->items[i][length] == end)
            return true;
    return false;
}

bool labels_match(const struct texts *labels, const struct texts *wanted)
{
    for (size_t i = 0; i < wanted->count; i++)
        if (!has_label(labels, wanted->items[i]))
            return false;
    return true;
}
