#include "mayfly/plan/keep.h"

#include <stdio.h>
#include <string.h>

#include "guest/protocol/lasting.h"
#include "vmm/base/cleanup.h"

#define NOTEBOOK_IMAGE "data"

static int check(const struct plan *plan, const struct job *job, struct error *error)
{
    if (!job->sandbox && !job->from && !job->as_script)
        return fail(error, EINVAL,
                    "--keep needs a sandbox that lasts: `mayfly create` one, and use `exec`");
    if (!job->code.data || strcmp(plan->source.language.name, "python") != 0)
        return fail(error, EINVAL, "--keep runs only Python: give it a Python FILE or -c CODE");
    if (job->test.data || job->cases.count > 0 || job->as_module)
        return fail(
            error, EINVAL,
            "\"keep\" cannot go with \"test\" or \"cases\", or with \"as_module\": leave one out");
    if (job->terminal)
        return fail(error, EINVAL, "--keep cannot run on a terminal: leave out -t");
    if (job->detach)
        return fail(error, EINVAL, "--keep cannot be detached: start a thread from the code");
    return 0;
}

static int add_word(struct texts *words, const char *key, const char *value)
{
    AUTO_FREE char *word = NULL;
    if (!value)
        return 0;
    if (asprintf(&word, "%s=%s", key, value) < 0) {
        word = NULL;
        return -ENOMEM;
    }
    return texts_add(words, word);
}

static int add_words(struct texts *words, const char *key, const struct texts *values)
{
    for (size_t i = 0; i < values->count; i++)
        TRY(add_word(words, key, values->items[i]));
    return 0;
}

static const char *ipython_word(const struct plan *plan, const struct job *job)
{
    bool is_usual = strcmp(plan->image_name, NOTEBOOK_IMAGE) == 0 && !job->as_script;
    return job->ipython == IPYTHON_REQUIRED               ? "required"
           : job->ipython == IPYTHON_IF_THERE || is_usual ? "if_there"
                                                          : NULL;
}

/* guest/runners/kept/mayfly_interpreter.py reads these words. A snapshot holds an old one, so a key
 * never changes its meaning. A change of `sandbox` tells it that it is in a branch. */
int keep_plan(struct plan *plan, const struct job *job, struct error *error)
{
    TRY(check(plan, job, error));
    bool is_named = job->context && strcmp(job->context, DEFAULT_CONTEXT) != 0;
    plan->task.keep = true;
    plan->task.context = is_named ? job->context : NULL;
    plan->task.needs_notebook = is_named || job->ipython == IPYTHON_REQUIRED || job->quiet;
    plan->task.temporary_files[0] = plan->source.file.path;
    struct texts *words = &plan->task.argv;
    TRY(texts_add(words, plan->source.language.run[0]));
    TRY(add_word(words, "sandbox", job->sandbox));
    TRY(add_word(words, "source", plan->source.file.path));
    TRY(add_word(words, "name", job->code_name));
    TRY(add_word(words, "usual_workdir", is_named ? NULL : plan->image.workdir));
    TRY(add_word(words, "workdir", job->workdir));
    TRY(add_word(words, "ipython", ipython_word(plan, job)));
    TRY(add_word(words, "quiet", job->quiet ? "1" : NULL));
    TRY(add_word(words, "plots_once", job->plots_once ? "1" : NULL));
    TRY(add_word(words, "script", job->as_script ? "1" : NULL));
    TRY(add_words(words, "env", &job->env));
    return add_words(words, "arg", &job->args);
}
