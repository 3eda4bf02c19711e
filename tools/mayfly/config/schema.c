#include "mayfly/config/schema.h"

#include <string.h>

#include "mayfly/common/text.h"
#include "mayfly/job/json_values.h"
#include "vmm/base/cleanup.h"

#define NEAR_ENOUGH 3

static void add_to_list(struct error *list, const char *name)
{
    size_t used = strlen(list->text);
    snprintf(list->text + used, sizeof list->text - used, "%s%s", used ? ", " : "", name);
}

static int refuse_unknown(const struct schema_key *keys, const struct document *document,
                          json_t *object, const char *typed)
{
    const char *nearest = "comment";
    struct error known = {""};
    for (; keys->name; keys++) {
        add_to_list(&known, keys->name);
        if (text_distance(typed, keys->name) < text_distance(typed, nearest))
            nearest = keys->name;
    }
    if (text_distance(typed, nearest) <= MIN(NEAR_ENOUGH, strlen(nearest) / 2))
        return document_fail(document, object, typed, "unknown key \"%s\": did you mean \"%s\"?",
                             escaped(typed).text, nearest);
    return document_fail(document, object, typed, "unknown key \"%s\": the keys here are %s",
                         escaped(typed).text, known.text);
}

static int read_values(void *field, const struct schema_key *key, const struct document *document,
                       json_t *object)
{
    json_t *value = json_object_get(object, key->name);
    bool is_list = key->count != ONE_VALUE && json_is_array(value);
    if (is_list && key->count == SOME_VALUES && json_array_size(value) == 0)
        return document_fail(document, object, key->name,
                             "\"%s\" is empty, so the rule would hit nothing", key->name);
    for (size_t i = 0; i < (is_list ? json_array_size(value) : 1); i++) {
        json_t *item = is_list ? json_array_get(value, i) : value;
        struct error cause;
        if (read_scalar(key->set, field, item, &cause) < 0)
            return is_list && json_is_string(item)
                       ? document_fail(document, item, NULL, "\"%s\": %s", key->name, cause.text)
                       : document_fail(document, object, key->name, "\"%s\": %s", key->name,
                                       cause.text);
    }
    return 0;
}

int schema_read(void *target, const struct schema_key *keys, const struct document *document,
                json_t *object)
{
    const char *name;
    json_t *value;
    json_object_foreach (object, name, value) {
        if (strcmp(name, "comment") == 0 && json_is_string(value))
            continue;
        if (strcmp(name, "comment") == 0)
            return document_fail(document, object, name, "\"comment\" must be a string, in quotes");
        const struct schema_key *key = keys;
        while (key->name && strcmp(key->name, name) != 0)
            key++;
        if (!key->name)
            return refuse_unknown(keys, document, object, name);
        void *field = (char *)target + key->offset;
        TRY(key->read ? key->read(field, document, object, name)
                      : read_values(field, key, document, object));
    }
    return 0;
}

int schema_choose(const char *const *names, const char *text, struct error *error)
{
    struct error known = {""};
    for (int i = 0; names[i]; i++) {
        if (strcasecmp(names[i], text) == 0)
            return i;
        add_to_list(&known, names[i]);
    }
    return fail(error, EINVAL, "'%s' is not one of %s", escaped(text).text, known.text);
}

int schema_read_version(void *field, const struct document *document, json_t *root, const char *key)
{
    (void)field;
    if (json_number_value(json_object_get(root, key)) != 1)
        return document_fail(document, root, key, "this Mayfly reads only \"version\": 1");
    return 0;
}
