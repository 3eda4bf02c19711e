#include "mayfly/run/test.h"

#include <string.h>

#include "mayfly/common/json_tokens.h"
#include "mayfly/job/value_comparison.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

#define MAX_SHOWN_VALUE 1024
#define MAX_SHOWN_DEPTH 32

/* The same value may be written at greater length: 0 as 0.0000001, or a letter as an escape. */
#define MAX_VALUE_BYTES(expected) \
    (MIN(32 * (expected), 3 * (expected) + 16 * MIB) + MAX_SHOWN_VALUE)

void test_judge(const struct source *source, struct attempt *attempt, struct result *result)
{
    if (!source->mark[0] || result->verdict != VERDICT_OK)
        return;
    CLEANUP(file_list_free) struct file_list mark = {0};
    const struct frame_fetch caps = {.entries = 1, .depth = 1};
    if (attempt_fetch_path(attempt, source->mark, &caps, &mark, result) == -ENOENT)
        result_fail(result, VERDICT_WRONG_ANSWER, "the job exited before its test had passed");
}

/* Some readers of JSON, jq among them, refuse a whole file for one value that is deep. */
static bool is_shallow(const struct bytes *value)
{
    int depth = 0;
    for (size_t at = 0; at < value->size && depth <= MAX_SHOWN_DEPTH;) {
        struct json_token token = json_token_at(value->data + at, value->size - at);
        char first = token.text[0];
        depth += (first == '[' || first == '{') - (first == ']' || first == '}');
        at += token.size;
    }
    return depth == 0;
}

/* It goes into the result as JSON, so it must be that. jansson overlooks a NUL after a number. */
static void show_value(const struct bytes *value, struct result *result)
{
    CLEANUP(bytes_free) struct bytes strict = {0};
    if (value->size == 0 || value->size > MAX_SHOWN_VALUE ||
        memchr(value->data, '\0', value->size) || !is_shallow(value) ||
        json_repair(&(struct json_repair){.drops_huge = true}, value->data, value->size,
                    sink_to_bytes(&strict)) <= 0)
        return;
    json_auto_t *parsed =
        json_loadb(strict.data, strict.size, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);
    if (parsed && !strpbrk(strict.data, "\r\n"))
        result->return_value = TAKE(strict.data);
}

void test_judge_value(const struct source *source, const struct comparison *comparison,
                      const struct test_case *test_case, struct attempt *attempt,
                      struct result *result)
{
    if (result->verdict != VERDICT_OK)
        return;
    CLEANUP(file_list_free) struct file_list files = {0};
    CLEANUP(bytes_free) struct bytes value = {0};
    const struct frame_fetch caps = {MAX_VALUE_BYTES(test_case->expected_json.size), 1, 1};
    int status = attempt_fetch_path(attempt, source->mark, &caps, &files, result);
    if (status == -ENOENT)
        result_fail(result, VERDICT_WRONG_ANSWER,
                    "the job exited before its function had returned");
    if (status < 0)
        return;
    int match = files.count == 0 ? 0
                                 : blob_copy(&files.items[0].captured, sink_to_bytes(&value))
                                       ?: values_match(comparison, &value, &test_case->expected_json);
    show_value(&value, result);
    if (match < 0)
        result_fail(result, VERDICT_ERROR, "cannot compare the value: %s", strerror(-match));
    if (match == 0)
        result_fail(result, VERDICT_WRONG_ANSWER,
                    "the function returned another value than was expected");
}
