#include "mayfly/sandbox/setup.h"

#include <string.h>

#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "vmm/base/cleanup.h"

struct setup_field {
    const char *key;
    size_t offset;
};

static const struct setup_field text_fields[] = {
    {"tenant", offsetof(struct setup, tenant)},
    {"isolation", offsetof(struct setup, isolation)},
    {"image", offsetof(struct setup, image)},
    {"image_digest", offsetof(struct setup, image_digest)},
    {"user", offsetof(struct setup, user)},
    {"workdir", offsetof(struct setup, workdir)},
};

/* Each is 64 bits wide, and never negative. */
static const struct setup_field limit_fields[] = {
    {"memory_bytes", offsetof(struct limits, memory_bytes)},
    {"cpus", offsetof(struct limits, cpus)},
    {"timeout_ns", offsetof(struct limits, timeout_ns)},
    {"cpu_time_ns", offsetof(struct limits, cpu_time_ns)},
    {"disk_bytes", offsetof(struct limits, disk_bytes)},
    {"pids", offsetof(struct limits, pids)},
    {"output_bytes", offsetof(struct limits, output_bytes)},
};

json_t *limits_to_json(const struct limits *limits)
{
    json_auto_t *object = json_pack("{sb}", "read_only", limits->read_only);
    for (size_t i = 0; i < ARRAY_LENGTH(limit_fields); i++) {
        int64_t value;
        memcpy(&value, (const char *)limits + limit_fields[i].offset, sizeof value);
        if (json_object_set_new(object, limit_fields[i].key, json_integer(value)) < 0)
            return NULL;
    }
    return json_incref(object);
}

struct limits limits_from_json(const json_t *object)
{
    struct limits limits = {.read_only = json_is_true(json_object_get(object, "read_only"))};
    for (size_t i = 0; i < ARRAY_LENGTH(limit_fields); i++) {
        int64_t value = MAX(json_integer_value(json_object_get(object, limit_fields[i].key)), 0);
        memcpy((char *)&limits + limit_fields[i].offset, &value, sizeof value);
    }
    return limits;
}

static int require_utf8(const char *text, struct error *error)
{
    if (text_is_utf8(text, strlen(text)))
        return 0;
    return fail(error, EILSEQ, "a sandbox keeps only UTF-8 settings: give '%s' to `exec` instead",
                escaped(text).text);
}

int setup_write(const struct setup *setup, json_t *object, struct error *error)
{
    int status = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(text_fields); i++) {
        const char *text = *(char *const *)((const char *)setup + text_fields[i].offset);
        TRY(require_utf8(text, error));
        status |= json_object_set_new(object, text_fields[i].key, json_string(text));
    }
    for (size_t i = 0; i < setup->env.count; i++)
        TRY(require_utf8(setup->env.items[i], error));
    if (setup->has_sudo)
        status |= json_object_set_new(object, "has_sudo", json_true());
    status |= json_object_set_new(object, "env", json_texts(&setup->env));
    status |= json_object_set_new(object, "limits", limits_to_json(&setup->limits));
    return status < 0 ? fail(error, ENOMEM, "there is no memory for the sandbox's settings") : 0;
}

int setup_read(struct setup *setup, const json_t *object)
{
    for (size_t i = 0; i < ARRAY_LENGTH(text_fields); i++) {
        const char *text = json_string_value(json_object_get(object, text_fields[i].key));
        if (!text)
            return -EBADMSG;
        if (!(*(char **)((char *)setup + text_fields[i].offset) = strdup(text)))
            return -ENOMEM;
    }
    setup->has_sudo = json_is_true(json_object_get(object, "has_sudo"));
    setup->limits = limits_from_json(json_object_get(object, "limits"));
    return json_read_texts(json_object_get(object, "env"), &setup->env);
}

void setup_free(struct setup *setup)
{
    for (size_t i = 0; i < ARRAY_LENGTH(text_fields); i++)
        free(*(char **)((char *)setup + text_fields[i].offset));
    texts_free(&setup->env);
    *setup = (struct setup){0};
}

int versioned_json_parse(const char *text, size_t size, int version, json_t **object)
{
    *object = json_loadb(text ?: "", size, 0, NULL);
    json_int_t found = json_integer_value(json_object_get(*object, "version"));
    return found > version ? -ENOTSUP : found < 1 ? -EBADMSG : 0;
}
