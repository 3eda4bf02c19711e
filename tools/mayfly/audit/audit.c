#include "mayfly/audit/audit.h"

#include <stdio.h>
#include <string.h>

#include "mayfly/audit/log.h"
#include "mayfly/common/json.h"
#include "vmm/base/cleanup.h"

static int add_text(json_t *record, const char *key, const char *text)
{
    return text ? json_object_set_new(record, key, json_text(text, strlen(text))) : 0;
}

static int describe(struct bytes *text, const struct audit_subject *subject, const char *event,
                    json_t *details)
{
    json_auto_t *record = json_pack("{s:s, s:I, s:I}", "event", event, "uid", (json_int_t)getuid(),
                                    "pid", (json_int_t)getpid());
    TRY(add_text(record, "tenant", subject->tenant));
    TRY(add_text(record, "actor", subject->actor));
    TRY(add_text(record, "job_id", subject->job_id));
    TRY(add_text(record, "label", subject->label));
    TRY(json_object_update(record, details));
    /* So that no label can steer the terminal of whoever reads the file. */
    AUTO_FREE char *line = json_dumps(record, JSON_ENSURE_ASCII);
    return line ? bytes_append_text(text, line) : -ENOMEM;
}

int audit_write(const struct audit_subject *subject, const char *event, json_t *details,
                struct error *error)
{
    json_auto_t *owned = details;
    CLEANUP(bytes_free) struct bytes record = {0};
    if (describe(&record, subject, event, owned) < 0)
        return fail(error, ENOMEM, "cannot write the audit log: %s", strerror(ENOMEM));
    return log_append(subject->places, record.data, error);
}

int audit_action(const struct audit_subject *subject, const char *action, json_t *details,
                 struct error *error)
{
    json_t *record = json_pack("{s:s}", "action", action);
    if (json_object_update_new(record, details) < 0)
        json_decref(TAKE(record));
    return audit_write(subject, "action", record, error);
}

void audit_removal(const struct audit_subject *subject, const char *action, json_t *details)
{
    struct error unused;
    audit_action(subject, action, details, &unused);
}

json_t *audit_name_of(const char *actor)
{
    return actor ? json_any_string(actor) : json_sprintf("uid %u", getuid());
}
