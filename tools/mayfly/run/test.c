#include "mayfly/run/test.h"

#include "vmm/base/cleanup.h"

void test_judge(const struct source *source, struct attempt *attempt, struct result *result)
{
    if (!source->test_mark[0] || result->verdict != VERDICT_OK)
        return;
    CLEANUP(file_list_free) struct file_list mark = {0};
    const struct frame_fetch caps = {.entries = 1, .depth = 1};
    if (attempt_fetch_path(attempt, source->test_mark, &caps, &mark, result) == -ENOENT)
        result_fail(result, VERDICT_WRONG_ANSWER, "the job exited before its test reached its end");
}
