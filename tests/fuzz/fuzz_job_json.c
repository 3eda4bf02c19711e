/* A job's JSON, as a tenant may send it. The input is the text itself. */
#include <string.h>

#include "mayfly/common/json_tokens.h"
#include "mayfly/common/text.h"
#include "mayfly/job/job_json.h"
#include "mayfly/job/result_json.h"
#include "tests/fuzz/target.h"
#include "vmm/base/cleanup.h"

#define RESULT_KEYS 15
#define ANY_JSON (JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL)

/* `meta` goes into the result as it is, so it must not be able to add a line or a key. */
static void check_label(const struct job_label *label)
{
    REQUIRE(!label->id || text_is_utf8(label->id, strlen(label->id)));
    CLEANUP(bytes_free) struct bytes line = {0};
    const struct result_label own = {.id = "", .meta = &label->meta, .ends_line = true};
    REQUIRE(result_write(&(struct result){0}, &own, sink_to_bytes(&line)) == 0);
    REQUIRE(strpbrk(line.data, "\r\n") == line.data + line.size - 1);
    json_error_t mistake;
    json_auto_t *result = json_loadb(line.data, line.size, ANY_JSON, &mistake);
    REQUIRE(result ? json_object_size(result) == RESULT_KEYS
                   : json_error_code(&mistake) == json_error_stack_overflow ||
                         json_error_code(&mistake) == json_error_numeric_overflow);
}

static void check_job(const struct job *job)
{
    REQUIRE(!job->code.data != (job->command.count == 0));
    REQUIRE(!job->tenant || text_is_name(job->tenant));
    REQUIRE(!job->sandbox && !job->terminal && job->published.count == 0);
    for (size_t i = 0; i < job->inputs.count; i++)
        REQUIRE(job->inputs.items[i].path[0] == '/');
    for (size_t i = 0; i < job->env.count; i++)
        REQUIRE(strchr(job->env.items[i], '=') > job->env.items[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size)
{
    const char *text = (const char *)input;
    const struct job defaults = {.isolation = "gvisor"};
    CLEANUP(job_free) struct job job = {0};
    CLEANUP(job_label_free) struct job_label label = {0};
    struct error error = {""};
    int status = job_from_json(&job, &label, text, size, &defaults, &error);
    check_label(&label);
    REQUIRE(status == 0 || error.text[0]);
    if (status < 0)
        return 0;
    check_job(&job);
    /* The outer object is not read by jansson, so what passes must be JSON to jansson too, once
     * what Python writes has been repaired. */
    CLEANUP(bytes_free) struct bytes strict = {0};
    REQUIRE(json_repair(&(struct json_repair){.drops_huge = true}, text, size,
                        sink_to_bytes(&strict)) > 0);
    json_error_t mistake;
    json_auto_t *whole = json_loadb(strict.data, strict.size, ANY_JSON, &mistake);
    REQUIRE(json_is_object(whole) || json_error_code(&mistake) == json_error_stack_overflow);
    return 0;
}
