#include "mayfly/plan/job_records.h"

#include <string.h>

#include "mayfly/common/digest.h"
#include "mayfly/common/json.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

/* Of the code as it was given, so that sha256sum finds it; else of the command's words, each with
 * its NUL. */
static struct digest digest_code(const struct job *job)
{
    crypto_hash_sha256_state hash;
    crypto_hash_sha256_init(&hash);
    if (job->code.data)
        crypto_hash_sha256_update(&hash, (const unsigned char *)job->code.data, job->code.size);
    for (size_t i = 0; i < job->command.count; i++)
        crypto_hash_sha256_update(&hash, (const unsigned char *)job->command.items[i],
                                  strlen(job->command.items[i]) + 1);
    return digest_finish(&hash);
}

json_t *job_records_describe(const struct job *job, const struct plan *plan,
                             const char *policy_digest)
{
    json_t *secrets =
        plan->secrets && plan->secrets->count ? secrets_describe(plan->secrets) : NULL;
    /* A sandbox or snapshot is named only once it has been found, so the name is a valid one. */
    return json_pack("{s:s, s:s?, s:s?, s:s?, s:s?, s:s*, s:s*, s:o*}", "code_hash",
                     digest_code(job).text, "lang", plan->source.language.name, "image_hash",
                     plan->image.digest, "policy_hash", policy_digest[0] ? policy_digest : NULL,
                     "isolation", plan->level ? plan->level->name : NULL, "sandbox",
                     plan->image.digest ? job->sandbox : NULL, "from",
                     plan->image.digest ? job->from : NULL, "secrets", secrets);
}

/* Where both have a key, `details` wins. */
static int write_described(const struct audit_subject *subject, const char *event, json_t *details,
                           json_t *description, struct error *error)
{
    if (json_object_update_missing(details, description) < 0)
        json_decref(TAKE(details));
    return audit_write(subject, event, details, error);
}

int job_records_start(const struct audit_subject *subject, json_t *description,
                      struct result *result)
{
    return result_blame(result, VERDICT_ERROR,
                        write_described(subject, "decision", json_pack("{s:s}", "decision", "run"),
                                        description, &result->message));
}

static int write_limits(const struct audit_subject *subject, const struct result *result,
                        struct error *error)
{
    const struct {
        const char *name;
        bool hit;
    } limits[] = {
        {"timeout", result->verdict == VERDICT_TIMEOUT},
        {"cpu_time", result->verdict == VERDICT_CPU_LIMIT},
        {"memory", result->verdict == VERDICT_OUT_OF_MEMORY},
        {"max_output", result->verdict == VERDICT_OUTPUT_LIMIT},
        {"pids", result->hit_pids},
        {"disk", result->hit_disk},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(limits); i++)
        if (limits[i].hit)
            TRY(audit_write(subject, "limit", json_pack("{s:s}", "limit", limits[i].name), error));
    return 0;
}

static int write_end(const struct audit_subject *subject, json_t *description,
                     const struct result *result, struct error *error)
{
    if (result->compile)
        TRY(write_limits(subject, result->compile, error));
    for (size_t i = 0; i < result->case_count; i++)
        TRY(write_limits(subject, &result->cases[i], error));
    if (result->case_count == 0)
        TRY(write_limits(subject, result, error));
    /* The message is left out, since it can quote the job. */
    json_t *details =
        json_pack("{s:s, s:o, s:I, s:I, s:s*}", "verdict", verdict_name(result->verdict),
                  "exit_code", result->exited ? json_integer(result->exit_code) : json_null(),
                  "wall_ms", (json_int_t)(result->wall_ns / NS_PER_MS), "cpu_ms",
                  (json_int_t)(result->cpu_ns / NS_PER_MS), "isolation", result->isolation);
    return write_described(subject, "job", details, description, error);
}

void job_records_end(const struct audit_subject *subject, json_t *description,
                     struct result *result)
{
    struct error error;
    result->unaudited = write_end(subject, description, result, &error) < 0;
}
