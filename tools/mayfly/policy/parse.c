#include "mayfly/policy/parse.h"

#include <string.h>

#include "mayfly/common/text.h"
#include "mayfly/job/destination.h"
#include "mayfly/job/mount.h"
#include "mayfly/policy/rule.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

int set_policy_count(void *field, const char *text, struct error *error)
{
    return parse_count(text, 1, INT32_MAX, field, error);
}

int set_policy_size(void *field, const char *text, struct error *error)
{
    TRY(parse_size(text, field, error));
    return *(uint64_t *)field ? 0 : fail(error, EINVAL, "the size must be more than 0");
}

int set_policy_memory(void *field, const char *text, struct error *error)
{
    TRY(parse_size(text, field, error));
    if (*(uint64_t *)field < 8 * MIB)
        return fail(error, EINVAL, "%s is less than 8M: give a unit, as in \"512M\"", text);
    return 0;
}

static int set_level(void *field, const char *text, struct error *error)
{
    return text[0] ? isolation_find(text, field, error) : fail(error, EINVAL, "the value is empty");
}

static int set_quota(void *field, const char *text, struct error *error)
{
    return parse_count(text, 0, INT32_MAX, field, error);
}

static int set_storage(void *field, const char *text, struct error *error)
{
    return parse_size(text, field, error);
}

#define CEILING(name) offsetof(struct ceilings, name)

static const struct schema_key ceiling_keys[] = {
    {"min_isolation", CEILING(min_isolation), .set = set_level},
    {"max_memory", CEILING(max.memory_bytes), .set = set_policy_memory},
    {"max_cpus", CEILING(max.cpus), .set = set_policy_count},
    {"max_timeout", CEILING(max.timeout_ns), .set = set_duration},
    {"max_cpu_time", CEILING(max.cpu_time_ns), .set = set_duration},
    {"max_disk", CEILING(max.disk_bytes), .set = set_policy_memory},
    {"max_pids", CEILING(max.pids), .set = set_policy_count},
    {"max_output", CEILING(max.output_bytes), .set = set_policy_size},
    {"max_cases", CEILING(max_cases), .set = set_policy_count},
    {"max_lifetime", CEILING(max_lifetime_ns), .set = set_duration},
    {"read_only", CEILING(max.read_only), .set = set_flag},
    {"allow", CEILING(allow), .set = set_destination, .count = ANY_VALUES},
    {"mounts", CEILING(mounts), .set = set_mount_grant, .count = ANY_VALUES},
    {"max_connections", CEILING(max_traffic.connections), .set = set_policy_count},
    {"max_transfer", CEILING(max_traffic.bytes), .set = set_policy_size},
    {"max_running", CEILING(quotas.running), .set = set_policy_count},
    {"max_execs", CEILING(quotas.execs), .set = set_policy_count},
    {"max_queued", CEILING(quotas.queued), .set = set_quota},
    {"max_sandboxes", CEILING(quotas.sandboxes), .set = set_quota},
    {"max_storage", CEILING(quotas.storage_bytes), .set = set_storage},
    {0},
};

static int read_tenant(struct ceilings *ceilings, const struct document *document, json_t *tenants,
                       const char *name)
{
    json_t *object = json_object_get(tenants, name);
    if (strcmp(name, OTHER_TENANTS) != 0 && !text_is_name(name))
        return document_fail(document, tenants, name,
                             "\"%s\" is neither \"*\" nor a tenant's name: " NAME_RULE,
                             escaped(name).text);
    if (!json_is_object(object))
        return document_fail(document, tenants, name,
                             "a tenant is an object, such as {\"max_memory\": \"1G\"}");
    ceilings->quotas = NO_QUOTAS;
    ceilings->has_allow = json_object_get(object, "allow") != NULL;
    ceilings->has_mounts = json_object_get(object, "mounts") != NULL;
    TRY(set_text(&ceilings->tenant, name, document->error));
    return schema_read(ceilings, ceiling_keys, document, object);
}

static int read_tenants(void *field, const struct document *document, json_t *root, const char *key)
{
    struct policy_file *file = field;
    json_t *tenants = json_object_get(root, key), *value;
    if (!json_is_object(tenants))
        return document_fail(document, root, key,
                             "\"%s\" is an object, such as {\"*\": {\"max_memory\": \"1G\"}}", key);
    if (!(file->tenants = calloc(json_object_size(tenants) + 1, sizeof *file->tenants)))
        return fail_errno(document->error, "cannot keep the policy");
    const char *name;
    json_object_foreach (tenants, name, value) {
        TRY(read_tenant(&file->tenants[file->tenant_count++], document, tenants, name));
    }
    return 0;
}

static int read_tenant_name(void *field, const struct document *document, json_t *root,
                            const char *key)
{
    const char *tenant = json_string_value(json_object_get(root, key));
    if (!tenant || !text_is_name(tenant))
        return document_fail(document, root, key,
                             "\"%s\" must be a tenant's name in quotes: " NAME_RULE, key);
    return set_text(field, tenant, document->error);
}

static const struct schema_key file_keys[] = {
    {"version", .read = schema_read_version},
    {"dedicated_to", offsetof(struct policy_file, dedicated_to), .read = read_tenant_name},
    {"approval_timeout", offsetof(struct policy_file, approval_timeout_ns), .set = set_duration},
    {"rules", .read = policy_read_rules},
    {"tenants", .read = read_tenants},
    {0},
};

int policy_parse(struct policy_file *file, const struct bytes *text, struct error *error)
{
    CLEANUP(document_close) struct document document = {0};
    TRY(document_open(&document, "the policy", file->path, text, error));
    return schema_read(file, file_keys, &document, document.root);
}

void policy_file_free(struct policy_file *file)
{
    for (size_t i = 0; i < file->rule_count; i++)
        rule_free(&file->rules[i]);
    for (size_t i = 0; i < file->tenant_count; i++) {
        free(file->tenants[i].tenant);
        texts_free(&file->tenants[i].allow);
        texts_free(&file->tenants[i].mounts);
    }
    free(file->rules);
    free(file->tenants);
    free(file->path);
    free(file->dedicated_to);
    *file = (struct policy_file){0};
}
