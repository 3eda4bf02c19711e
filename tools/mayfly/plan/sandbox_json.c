#include "mayfly/plan/sandbox_json.h"

#include <string.h>

#include "mayfly/common/json.h"
#include "mayfly/job/job_json.h"
#include "mayfly/job/json_values.h"
#include "mayfly/job/labels.h"
#include "vmm/base/cleanup.h"

/* The keys of a job that say nothing of a sandbox. */
static const char *const exec_keys[] = {
    "id",
    "meta",
    "code",
    "command",
    "args",
    "stdin",
    "test",
    "cases",
    "compare",
    "fail_fast",
    "keep",
    "compile_args",
    "compile_timeout",
    "fetch",
    "stdin_base64",
    "open_stdin",
    "terminal_size",
    "await_follower",
    "context",
    "ipython",
    "no_echo",
};

int timeouts_take_json(struct timeouts *timeouts, json_t *object, struct error *error)
{
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe(object, next, key, value)
    {
        const struct setting *setting = timeouts_settings;
        while (setting->set && !key_is(key, setting->key))
            setting++;
        if (!setting->set)
            continue;
        void *field = (char *)timeouts + setting->offset;
        int status = json_is_null(value) ? 0 : read_scalar(setting->set, field, value, error);
        if (status < 0)
            return fail_within(error, status, "\"%s\"", setting->key);
        json_object_del(object, key);
    }
    return 0;
}

int labels_take_json(struct texts *labels, json_t *object, struct error *error)
{
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe(object, next, key, value)
    {
        if (!key_is(key, "labels"))
            continue;
        int status = labels_read_json(labels, value, error);
        if (status < 0)
            return fail_within(error, status, "\"labels\"");
        json_object_del(object, key);
    }
    return 0;
}

static int refuse_exec_keys(json_t *object, struct error *error)
{
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value)
        for (size_t i = 0; i < ARRAY_LENGTH(exec_keys); i++)
            if (key_is(key, exec_keys[i]) && !json_is_null(value) && !json_is_false(value))
                return fail(error, EINVAL,
                            "a new sandbox runs nothing: send \"%s\" to `exec` or /exec",
                            exec_keys[i]);
    return 0;
}

int sandbox_from_json(struct job *job, struct timeouts *timeouts, json_t *object,
                      const struct job *defaults, const struct blob_room *room, struct error *error)
{
    TRY(timeouts_take_json(timeouts, object, error));
    CLEANUP(texts_free) struct texts labels = {0};
    TRY(labels_take_json(&labels, object, error));
    TRY(refuse_exec_keys(object, error));
    CLEANUP(blob_free) struct blob spooled = {0};
    CLEANUP(bytes_free) struct bytes text = {0};
    int status = json_pour(object, blob_sink(&(struct blob_writer){&spooled, room}))
                     ?: blob_map(&spooled, &text);
    if (status < 0)
        return fail(error, ENOSPC, "cannot keep the sandbox's settings: %s", strerror(-status));
    json_object_clear(object);
    CLEANUP(job_label_free) struct job_label label = {0};
    TRY(job_keys_from_text(job, &label, &text, defaults, room, error));
    for (size_t i = 0; i < labels.count; i++)
        TRY(set_label(&job->labels, labels.items[i], error));
    return 0;
}
