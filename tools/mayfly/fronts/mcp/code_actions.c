#include <string.h>

#include "mayfly/fronts/mcp/actions.h"
#include "mayfly/fronts/mcp/content.h"
#include "mayfly/plan/language.h"
#include "mayfly/run/contexts.h"
#include "vmm/base/cleanup.h"

/* Only the kept interpreter catches figures, and it starts more slowly than a script. */
static bool may_plot(const struct bytes *code)
{
    static const char *const signs[] = {"matplotlib", "pylab", "seaborn", ".plot", ".hist("};
    for (size_t i = 0; i < ARRAY_LENGTH(signs); i++)
        if (memmem(code->data, code->size, signs[i], strlen(signs[i])))
            return true;
    return false;
}

static int choose_keeping(struct mcp_use *use)
{
    struct job *job = &use->job;
    if (!job->sandbox && (job->keep || mcp_word(use, "context")))
        return fail(&use->result.message, EINVAL, "\"%s\" needs \"sandbox\": call create_sandbox",
                    job->keep ? "keep" : "context");
    CLEANUP(language_free) struct language language = {0};
    TRY(language_choose(&language, job, "", &use->result.message));
    bool may_keep = strcmp(language.name, "python") == 0 &&
                    !json_is_false(json_object_get(use->arguments, "keep"));
    if (job->context && !may_keep)
        return fail(&use->result.message, EINVAL, "\"context\" goes only with Python that is kept");
    job->as_script = may_keep && !job->sandbox && !job->from && may_plot(&job->code);
    job->keep = may_keep && (job->sandbox || job->as_script);
    job->plots_once = job->keep;
    return 0;
}

int mcp_run_code(struct mcp_use *use)
{
    struct job *job = &use->job;
    TRY(mcp_word(use, "sandbox") ? mcp_begin_in_sandbox(use) : mcp_begin_fresh(use));
    if (!job->lang)
        TRY(set_text(&job->lang, "python", &use->result.message));
    TRY(mcp_read(use, "code", read_bytes, &job->code));
    TRY(mcp_read(use, "stdin", read_bytes, &job->input));
    TRY(mcp_read(use, "args", read_words, &job->args));
    TRY(mcp_read(use, "files", read_files, &job->inputs));
    TRY(choose_keeping(use));
    use->result = (struct result){0};
    job_run(job, &use->front, &use->result);
    size_t budget = use->session->text_bytes;
    return mcp_content_add_result(use->content, &use->result, budget)
               ?: mcp_describe_result(use->structured, &use->result, budget);
}

int mcp_list_contexts(struct mcp_use *use)
{
    json_auto_t *all = json_array();
    TRY(mcp_begin_in_sandbox(use) ?: contexts_list(&use->job, &use->front, all, &use->result));
    return mcp_answer_list(use, "contexts", all);
}

int mcp_restart_context(struct mcp_use *use)
{
    const char *name = mcp_word(use, "name") ?: DEFAULT_CONTEXT;
    bool removes = json_is_true(json_object_get(use->arguments, "remove"));
    TRY(mcp_begin_in_sandbox(use));
    TRY(context_end(&use->job, name, removes ? CONTEXT_REMOVE : CONTEXT_RESTART, &use->front,
                    &use->result));
    return mcp_content_add_text(use->content, "%s", removes ? "removed" : "restarted");
}
