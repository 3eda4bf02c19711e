/* approval_find_outcome. A request's files go once it has been used, but its records stay. */
#include <string.h>

#include "mayfly/audit/reader.h"
#include "mayfly/common/json.h"
#include "mayfly/policy/approval.h"
#include "vmm/base/cleanup.h"

static bool has(const json_t *record, const char *key, const char *wanted)
{
    return strcmp(json_string_at(record, key), wanted) == 0;
}

/* Only the records of a request have its submitter. */
static bool ends_request(const json_t *record, const char *tenant, const char *id)
{
    return has(record, "event", "decision") && has(record, "job_id", id) &&
           (!tenant || has(record, "tenant", tenant)) && json_object_get(record, "submitter") &&
           !has(record, "decision", "held");
}

int approval_find_outcome(const struct places *places, const char *tenant, const char *id,
                          json_t **outcome, struct error *error)
{
    CLEANUP(log_reader_close) struct log_reader reader = {0};
    json_auto_t *last = NULL;
    if (strlen(id) != AUDIT_ID_DIGITS)
        return -ENOENT;
    TRY(log_reader_open(&reader, places, error));
    int more;
    while ((more = log_reader_next(&reader, error)) > 0) {
        json_auto_t *record =
            strstr(reader.line, id) ? json_loadb(reader.line, reader.size, 0, NULL) : NULL;
        if (ends_request(record, tenant, id)) {
            json_decref(last);
            last = json_incref(record);
        }
    }
    TRY(more);
    if (!last)
        return -ENOENT;
    *outcome = json_pack("{ss sO sO sO* sO*}", "id", id, "state", json_object_get(last, "decision"),
                         "time", json_object_get(last, "time"), "by", json_object_get(last, "by"),
                         "reason", json_object_get(last, "reason"));
    return *outcome ? 0 : -ENOMEM;
}
