#include "mayfly/plan/harness.h"

#include <string.h>

#include "guest/protocol/embed.h"
#include "mayfly/common/json.h"
#include "mayfly/common/places.h"
#include "mayfly/common/text.h"
#include "vmm/base/cleanup.h"

EMBED_FILE(python_harness, "tools/mayfly/plan/harness/harness.py");
EMBED_FILE(python_function, "tools/mayfly/plan/harness/function.py");
EMBED_FILE(python_pytest, "tools/mayfly/plan/harness/with_pytest.py");
EMBED_FILE(javascript_harness, "tools/mayfly/plan/harness/harness.js");

static const char *role_of(enum harness_kind kind, const struct job *job)
{
    if (job->test.data)
        return kind == HARNESS_PYTEST ? "pytest" : "test";
    return job->function ? "function" : job->is_judge && kind != HARNESS_PYTEST ? "judge" : "";
}

/* The Python that defines `run` for a role, or NULL. */
static const char *extra_source(enum harness_kind kind, const char *role)
{
    if (kind == HARNESS_JAVASCRIPT)
        return NULL;
    return strcmp(role, "function") == 0 ? python_function
           : strcmp(role, "pytest") == 0 ? python_pytest
                                         : NULL;
}

int harness_prepare(struct source *source, const struct job *job, const char *hook,
                    struct error *error)
{
    enum harness_kind kind = source->language.harness;
    if (job->as_module && kind != HARNESS_PYTHON)
        return fail(error, EINVAL, "\"as_module\" is for Python, and not for %s",
                    source->language.name);
    if (job->function && kind != HARNESS_PYTHON && kind != HARNESS_JAVASCRIPT)
        return fail(error, EINVAL, "\"function\" is for Python and JavaScript, and not for %s",
                    source->language.name);
    if (kind == HARNESS_NONE || (!role_of(kind, job)[0] && !job->as_module))
        return 0;
    json_auto_t *settings = json_pack("{ss ss ss ss si si}", "role", role_of(kind, job), "mark",
                                      source->mark, "hook", hook, "function", job->function ?: "",
                                      "as_module", job->as_module || job->function, "crash_code",
                                      job->is_judge ? JUDGE_CRASH_CODE : 1);
    struct bytes *text = &source->harness.content;
    TRY(bytes_append_text(text, kind == HARNESS_JAVASCRIPT ? javascript_harness : python_harness));
    const char *extra = extra_source(kind, role_of(kind, job));
    TRY(bytes_append_text(text, extra ?: ""));
    TRY(bytes_append_text(text, "\nmain(") ?: json_append(text, settings));
    TRY(bytes_append_text(text, extra ? ", run)\n" : ")\n"));
    char id[9];
    struct path path;
    text_random_id(id, sizeof id - 1);
    TRY(path_format(&path, error, JOB_FOLDER "/.%s-harness.%s", id,
                    kind == HARNESS_JAVASCRIPT ? "cjs" : "py"));
    source->harness.mode = 0644;
    return set_text(&source->harness.path, path.text, error);
}
