#include "mayfly/plan/source.h"

#include <stdio.h>
#include <string.h>

#include "guest/protocol/frames.h"
#include "mayfly/common/encoding.h"
#include "mayfly/common/places.h"
#include "mayfly/common/text.h"
#include "mayfly/plan/harness.h"
#include "vmm/base/cleanup.h"

static bool is_input(const struct job *job, const char *path)
{
    for (size_t i = 0; i < job->inputs.count; i++)
        if (strcmp(job->inputs.items[i].path, path) == 0)
            return true;
    return false;
}

/* NULL if the code has no file name that its language can take. */
static const char *usable_name(const struct source *source, const struct job *job)
{
    const char *name = job->code_name, *dot = name ? strrchr(name, '.') : NULL;
    if (!name || !source->language.needs_plain_name)
        return name;
    bool is_plain = dot && !strchr("._", name[0]) && strchr(name, '.') == dot &&
                    strcmp(dot + 1, source->language.extensions[0]) == 0;
    return is_plain ? name : NULL;
}

/* Code with no file name gets one that hides neither an input nor /job/out. */
static int choose_path(struct path *path, const struct source *source, const struct job *job,
                       struct error *error)
{
    const char *name = usable_name(source, job), *extension = source->language.extensions[0];
    /* Where there are files or jobs already, only a name that nobody can have chosen is free. */
    if (job->sandbox || (job->from && !name)) {
        const char *prefix = source->language.needs_plain_name ? "mayfly-" : ".";
        char id[9];
        text_random_id(id, sizeof id - 1);
        if (name && strlen(name) < NAME_MAX - 3 * sizeof id)
            return path_format(path, error, JOB_FOLDER "/%s%s-%s", prefix, id, name);
        return path_format(path, error, JOB_FOLDER "/%s%s-main.%s", prefix, id, extension);
    }
    TRY(path_format(path, error, JOB_FOLDER "/%s", name ?: ""));
    if (name && strcmp(path->text, JOB_OUT_FOLDER) != 0)
        return 0;
    const char *stem = source->classes ? source->classes->public_class : source->language.stem ?: "main";
    TRY(path_format(path, error, JOB_FOLDER "/%s.%s", stem, extension));
    for (unsigned number = 2; is_input(job, path->text); number++)
        TRY(path_format(path, error, JOB_FOLDER "/main%u.%s", number, extension));
    return 0;
}

static int append_line(struct bytes *to, const char *line, const char *mark)
{
    TRY(bytes_append_text(to, "\n"));
    for (const char *word; (word = strstr(line, WORD_MARK)); line = word + strlen(WORD_MARK)) {
        TRY(bytes_append(to, line, (size_t)(word - line)));
        TRY(bytes_append_text(to, mark));
    }
    TRY(bytes_append_text(to, line));
    return bytes_append_text(to, "\n");
}

/* The test goes between lines that leave a mark in the sandbox at its end, or tell the harness. */
static int append_test(struct source *source, const struct bytes *test, const char *hook,
                       struct error *error)
{
    const struct language *language = &source->language;
    if (!language->after_test && !language->harness)
        return fail(error, EINVAL, "\"test\" needs an interpreter, and %s has none: use \"cases\"",
                    language->name);
    const char *mark = language->harness ? hook : source->mark;
    struct bytes *content = &source->file.content;
    TRY(append_line(content, language->before_test ?: "", mark));
    TRY(bytes_append(content, test->data, test->size));
    return append_line(content, language->after_test ?: "", mark);
}

static int prepare_judging(struct source *source, const struct job *job, struct error *error)
{
    char id[17], hook[32] = "";
    if (job->test.data || job->function) {
        text_random_id(id, sizeof id - 1);
        snprintf(source->mark, sizeof source->mark, "/tmp/.mayfly-%s", id);
        text_random_id(id, sizeof id - 1);
        snprintf(hook, sizeof hook, "__mayfly_%s", id);
    }
    if (job->test.data)
        TRY(append_test(source, &job->test, hook, error));
    /* Only the source's own scope has its functions. */
    if (job->function && source->language.harness == HARNESS_JAVASCRIPT) {
        int length = (int)strcspn(job->function, ".");
        TRY(bytes_append_format(&source->file.content,
                                "\n;%s(typeof %.*s === 'undefined' ? undefined : %.*s);\n", hook,
                                length, job->function, length, job->function));
    }
    return harness_prepare(source, job, hook, error);
}

static void change_language(struct language *language, const struct language *to)
{
    json_t *owner = language->owner;
    *language = *to;
    language->owner = owner;
}

int source_prepare(struct source *source, const struct job *job, struct error *error)
{
    struct bytes *content = &source->file.content;
    TRY(bytes_append(content, job->code.data, job->code.size));
    TRY(encoding_make_utf8(content));
    struct language *language = &source->language;
    TRY(language_choose(language, job, content->data, error));
    /* A file's name says which it is. */
    if (language->as_module && !job->code_name &&
        (javascript_needs_module(content) || javascript_needs_module(&job->test)))
        change_language(language, language->as_module);
    if (language->in_fusion && job->as_fusion)
        change_language(language, language->in_fusion);
    if (language->names_classes) {
        if (!(source->classes = malloc(sizeof *source->classes)))
            return -ENOMEM;
        java_find_classes(content, source->classes);
    }
    TRY(prepare_judging(source, job, error));
    if (language->unix_lines)
        encoding_make_unix_lines(content);

    struct path path;
    TRY(choose_path(&path, source, job, error));
    source->file.mode = 0755;
    if (!(source->file.path = strdup(path.text)))
        return -ENOMEM;
    if (!language->compile[0])
        return 0;
    TRY(path_format(&path, error, "%s.out", source->file.path));
    return (source->program = strdup(path.text)) ? 0 : -ENOMEM;
}

int source_add_command(struct texts *argv, const char *const *words, const struct source *source,
                       const struct job *job, const char *workdir)
{
    /* To gcc and others, a name that begins with @ is a file of options. */
    const char *name = basename(source->file.path);
    bool name_is_enough = strcmp(workdir, JOB_FOLDER) == 0 && !strchr("-@", name[0]);
    for (; *words; words++) {
        if (strcmp(*words, WORD_COMPILE_ARGS) == 0)
            TRY(texts_add_all(argv, &job->compile_args));
        else if (strcmp(*words, WORD_SOURCE) == 0)
            TRY(texts_add(argv, name_is_enough ? name : source->file.path));
        else if (strcmp(*words, WORD_PROGRAM) == 0 && source->program)
            TRY(texts_add(argv, source->program));
        else if (strcmp(*words, WORD_PUBLIC_CLASS) == 0 && source->classes)
            TRY(texts_add(argv, source->classes->public_class));
        else if (strcmp(*words, WORD_MAIN_CLASS) == 0 && source->classes)
            TRY(texts_add(argv, source->classes->main_class));
        else
            TRY(texts_add(argv, *words));
    }
    return 0;
}

void source_free(struct source *source)
{
    language_free(&source->language);
    free(source->file.path);
    bytes_free(&source->file.content);
    blob_free(&source->set_aside);
    free(source->harness.path);
    bytes_free(&source->harness.content);
    free(source->program);
    free(source->classes);
    *source = (struct source){0};
}
