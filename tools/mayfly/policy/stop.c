#include "mayfly/policy/stop.h"

#include <fcntl.h>
#include <string.h>

#include "mayfly/audit/log.h"
#include "mayfly/common/files.h"
#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define STOPS_FOLDER "stops"
#define STOP_VERSION 1
#define MAX_REASON_BYTES 1000

static int find(struct path *path, const struct places *places, const char *tenant,
                struct error *error)
{
    if (!text_is_name(tenant))
        return fail(error, EINVAL, "'%s' cannot name a tenant: use " NAME_RULE,
                    escaped(tenant).text);
    return path_format(path, error, "%s/" STOPS_FOLDER "/%s", places->state.text, tenant);
}

int stop_place(const struct audit_subject *subject, const char *reason, struct error *error)
{
    struct path path;
    TRY(find(&path, subject->places, subject->tenant, error));
    if (reason && strlen(reason) > MAX_REASON_BYTES)
        return fail(error, EINVAL, "the reason may have %d bytes", MAX_REASON_BYTES);
    AUTO_CLOSE int folder = places_open_state(subject->places, STOPS_FOLDER, error);
    TRY(folder);
    AUTO_CLOSE int file = open(path.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file < 0)
        return fail_errno(error, "cannot write %s", path.text);
    /* That the file exists is the stop, so a full disk costs only these details. */
    json_auto_t *stop = json_pack(
        "{si ss so so*}", "version", STOP_VERSION, "time", log_time_of(realtime_ns()).text, "by",
        audit_name_of(subject->actor), "reason", reason ? json_any_string(reason) : NULL);
    json_dumpfd(stop, file, 0);
    fsync(file);
    fsync(folder);
    audit_removal(subject, "stop", json_pack("{sO*}", "reason", json_object_get(stop, "reason")));
    return 0;
}

int stop_lift(const struct audit_subject *subject, struct error *error)
{
    struct path path;
    TRY(find(&path, subject->places, subject->tenant, error));
    if (access(path.text, F_OK) < 0)
        return fail(error, ENOENT, "the tenant '%s' is not stopped", subject->tenant);
    TRY(audit_action(subject, "stop_lift", json_object(), error));
    return unlink(path.text) < 0 ? fail_errno(error, "cannot remove %s", path.text) : 0;
}

json_t *stop_describe(const struct places *places, const char *tenant)
{
    struct path path;
    if (find(&path, places, tenant, &(struct error){0}) < 0 || access(path.text, F_OK) < 0)
        return NULL;
    AUTO_CLOSE int file = open(path.text, O_RDONLY | O_CLOEXEC);
    json_auto_t *stored = json_loadfd(file, 0, NULL);
    return json_pack("{ss sO? sO? sO?}", "tenant", tenant, "time", json_object_get(stored, "time"),
                     "by", json_object_get(stored, "by"), "reason",
                     json_object_get(stored, "reason"));
}

int stop_check(const struct places *places, const char *tenant, struct result *result)
{
    struct path path;
    TRY(result_blame(result, VERDICT_ERROR, find(&path, places, tenant, &result->message)));
    if (access(path.text, F_OK) < 0)
        return errno == ENOENT || errno == ENOTDIR
                   ? 0
                   : result_fail(result, VERDICT_ERROR,
                                 "cannot tell whether the tenant is stopped: %s: %s", path.text,
                                 strerror(errno));
    json_auto_t *stop = stop_describe(places, tenant);
    const char *reason = json_string_value(json_object_get(stop, "reason"));
    return result_fail(result, VERDICT_DENIED, "an admin has stopped the tenant '%s'%s%s", tenant,
                       reason ? ": " : "", reason ?: "");
}

int stop_list_tenants(const struct places *places, struct texts *tenants)
{
    struct path path;
    TRY(path_format(&path, &(struct error){0}, "%s/" STOPS_FOLDER, places->state.text));
    CLEANUP(folder_close) DIR *listing = opendir(path.text);
    for (const char *name; (name = folder_next(listing));)
        TRY(text_is_name(name) ? texts_add(tenants, name) : 0);
    return 0;
}

json_t *stop_list(const struct places *places)
{
    CLEANUP(texts_free) struct texts tenants = {0};
    json_t *list = stop_list_tenants(places, &tenants) < 0 ? NULL : json_array();
    for (size_t i = 0; i < tenants.count; i++)
        json_array_append_new(list, stop_describe(places, tenants.items[i]));
    return list;
}
