#include "mayfly/plan/language.h"

#include <string.h>

#include "mayfly/plan/language_file.h"
#include "mayfly/plan/language_table.h"
#include "vmm/base/cleanup.h"

/* The user's come first, so that one can take the place of a built-in one. NULL past the last. */
static const struct language *language_at(const struct language_file *added, size_t index)
{
    if (index < added->count)
        return &added->items[index];
    index -= added->count;
    return index < built_in_language_count ? &built_in_languages[index] : NULL;
}

static bool is_word(const char *known, const char *word, size_t length)
{
    return strlen(known) == length && strncasecmp(known, word, length) == 0;
}

static bool is_listed(const char *const *list, const char *word, size_t length)
{
    while (*list && !is_word(*list, word, length))
        list++;
    return *list;
}

static const struct language *find_by_name(const struct language_file *added, const char *name,
                                           size_t length)
{
    const struct language *language;
    for (size_t i = 0; (language = language_at(added, i)); i++)
        if (is_word(language->name, name, length) || is_listed(language->aliases, name, length))
            break;
    return language;
}

static bool has_extension(const struct language *language, const char *file_name)
{
    const char *dot = strrchr(file_name, '.');
    return dot && is_listed(language->extensions, dot + 1, strlen(dot + 1));
}

/* Takes the first word that names a language, so as to see through `env` and its options. */
static const struct language *find_by_first_line(const struct language_file *added,
                                                 const char *code)
{
    if (strncmp(code, "#!", 2) != 0)
        return NULL;
    for (const char *word = code + 2; *word && *word != '\n'; word += strspn(word, "/ \t\r")) {
        size_t length = strcspn(word, "/ \t\r\n");
        size_t before_minor_version = strcspn(word, "./ \t\r\n");
        const struct language *language = find_by_name(added, word, before_minor_version);
        if (language && word[length] != '/')
            return language;
        word += length;
    }
    return NULL;
}

/* Where languages share an extension, as sh and bash do, the #! line decides. */
static const struct language *find_by_file(const struct language_file *added, const char *file_name,
                                           const char *code)
{
    const struct language *declared = find_by_first_line(added, code), *language;
    if (declared && has_extension(declared, file_name))
        return declared;
    for (size_t i = 0; (language = language_at(added, i)); i++)
        if (has_extension(language, file_name))
            return language;
    return declared;
}

static int refuse(const struct language_file *added, const struct job *job, struct error *error)
{
    CLEANUP(bytes_free) struct bytes known = {0};
    const struct language *language;
    for (size_t i = 0; (language = language_at(added, i)); i++) {
        TRY(bytes_append_text(&known, i ? ", " : ""));
        TRY(bytes_append_text(&known, language->name));
    }
    if (job->lang)
        return fail(error, EINVAL, "unknown language '%s': use one of %s", job->lang, known.data);
    return fail(error, EINVAL, "cannot tell the language of %s: give --lang, one of %s",
                job->code_name ?: "the code", known.data);
}

int language_choose(struct language *language, const struct job *job, const char *code,
                    struct error *error)
{
    CLEANUP(language_file_free) struct language_file added = {0};
    TRY(language_file_read(&added, error));
    const struct language *found = job->lang ? find_by_name(&added, job->lang, strlen(job->lang))
                                             : find_by_file(&added, job->code_name ?: "", code);
    if (!found)
        return refuse(&added, job, error);
    *language = *found;
    language->owner = json_incref(added.root);
    return 0;
}

bool language_is_known(const char *name, struct error *why_not)
{
    CLEANUP(language_file_free) struct language_file added = {0};
    if (language_file_read(&added, why_not) < 0 || find_by_name(&added, name, strlen(name)))
        return true;
    refuse(&added, &(struct job){.lang = (char *)name}, why_not);
    return false;
}

void language_free(struct language *language)
{
    json_decref(language->owner);
    language->owner = NULL;
}
