#include "mayfly/run/fallback.h"

#include <errno.h>
#include <stdio.h>

/* Fails with the reason why this job gets one attempt, however that ends. Whatever lets a job act
 * on the world outside its sandbox, such as network access, is refused a second one here. */
static int check_repeatable(const struct job *job, const struct isolation *fallback,
                            struct error *obstacle)
{
    if (job_has_network(job))
        return fail(obstacle, ENOTSUP, "a job with network access never runs twice");
    if (job->terminal)
        return fail(obstacle, ENOTSUP, "the output of a terminal (-t) cannot be held back");
    return fallback->check_host ? fallback->check_host(obstacle) : 0;
}

/* A missing call can make a program give up, abort, hang or spin. */
static bool may_be_for_a_missing_call(enum verdict verdict)
{
    return verdict == VERDICT_FAILED || verdict == VERDICT_SIGNALED || verdict == VERDICT_CRASHED ||
           verdict == VERDICT_TIMEOUT || verdict == VERDICT_CPU_LIMIT;
}

static bool missed_a_call(struct attempt *attempt, const struct result *result, char *call,
                          size_t capacity)
{
    struct sandbox *sandbox = &attempt->sandbox;
    return attempt->link.job_started && may_be_for_a_missing_call(result->verdict) &&
           sandbox->level->unsupported_call &&
           sandbox->level->unsupported_call(sandbox, call, capacity);
}

void fallback_run(struct attempt *attempt, const struct job *job, struct result *result)
{
    const struct isolation *fallback = attempt->level->fallback;
    if (!fallback) {
        result->isolation = attempt->level->name;
        attempt_run(attempt, result);
        return;
    }

    const char *first = isolation_base(attempt->level)->name;
    struct error obstacle;
    bool repeatable = check_repeatable(job, fallback, &obstacle) == 0;
    if (repeatable)
        streams_hold(attempt->streams, attempt->spec->places);
    /* A shallow copy is enough: an attempt adds no memory to a result until it is the last. */
    const struct result untouched = *result;
    result->isolation = first;
    attempt_run(attempt, result);

    char call[64];
    if (!missed_a_call(attempt, result, call, sizeof call))
        return;
    if (!repeatable || streams_rewind(attempt->streams, &obstacle) < 0) {
        snprintf(result->fallback_reason.text, sizeof result->fallback_reason.text,
                 "%s does not support the system call %s, and the job could not run again under "
                 "%s: %s",
                 first, call, fallback->name, obstacle.text);
        return;
    }

    attempt_end(attempt, false);
    *result = untouched;
    snprintf(result->fallback_reason.text, sizeof result->fallback_reason.text,
             "%s does not support the system call %s", first, call);
    result->isolation = fallback->name;
    attempt->level = fallback;
    attempt_run(attempt, result);
}
