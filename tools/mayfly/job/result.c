#include "mayfly/job/result.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    int exit_code;
} verdicts[VERDICT_COUNT] = {
    [VERDICT_ERROR] = {"error", EXIT_CODE_MAYFLY},
    [VERDICT_OK] = {"ok", 0},
    [VERDICT_FAILED] = {"failed", 1},
    [VERDICT_SIGNALED] = {"signaled", 128},
    [VERDICT_TIMEOUT] = {"timeout", 124},
    [VERDICT_CPU_LIMIT] = {"cpu_limit", 124},
    [VERDICT_OUT_OF_MEMORY] = {"out_of_memory", 128 + SIGKILL},
    [VERDICT_OUTPUT_LIMIT] = {"output_limit", 128 + SIGKILL},
    [VERDICT_COMPILE_ERROR] = {"compile_error", 1},
    [VERDICT_WRONG_ANSWER] = {"wrong_answer", 1},
    [VERDICT_DENIED] = {"denied", 126},
    [VERDICT_CANCELLED] = {"cancelled", 128 + SIGINT},
    [VERDICT_CRASHED] = {"crashed", EXIT_CODE_MAYFLY},
    [VERDICT_INVALID] = {"invalid", EXIT_CODE_MAYFLY},
};

const char *verdict_name(enum verdict verdict)
{
    return verdicts[verdict].name;
}

enum verdict verdict_find(const char *name)
{
    enum verdict verdict = 0;
    while (verdict < VERDICT_COUNT && strcmp(verdict_name(verdict), name) != 0)
        verdict++;
    return verdict;
}

int result_fail(struct result *result, enum verdict verdict, const char *format, ...)
{
    /* The arguments may include the present message. */
    struct error message;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message.text, sizeof message.text, format, arguments);
    va_end(arguments);
    result->message = message;
    result->verdict = verdict;
    return -ECANCELED;
}

int result_blame(struct result *result, enum verdict verdict, int status)
{
    if (status == -ENOMEM)
        result_fail(result, VERDICT_ERROR, "the host is out of memory");
    else if (status == -EMFILE || status == -ENFILE)
        result->verdict = VERDICT_ERROR;
    else if (status < 0)
        result->verdict = verdict;
    return status;
}

bool result_never_started(const struct result *result)
{
    return !result->may_have_run &&
           (result->verdict == VERDICT_ERROR || result->verdict == VERDICT_CRASHED);
}

int result_exit_code(const struct result *result)
{
    if (result->verdict == VERDICT_FAILED)
        return result->exit_code;
    if (result->verdict == VERDICT_SIGNALED)
        return 128 + result->signal;
    if (result->verdict == VERDICT_CANCELLED && result->cancel_signal)
        return 128 + result->cancel_signal;
    return verdicts[result->verdict].exit_code;
}

void result_free(struct result *result)
{
    free(result->name);
    free(result->return_value);
    blob_free(&result->cell);
    if (result->compile)
        result_free(result->compile);
    free(result->compile);
    for (size_t i = 0; i < result->case_count; i++)
        result_free(&result->cases[i]);
    free(result->cases);
    free(result->traffic);
    blob_free(&result->output[0]);
    blob_free(&result->output[1]);
    file_list_free(&result->files);
    texts_free(&result->files_left_out);
    texts_free(&result->flags);
    *result = (struct result){0};
}
