#include "mayfly/plan/language_file.h"

#include <fcntl.h>
#include <string.h>

#include "mayfly/common/encoding.h"
#include "mayfly/common/places.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

#define FORMAT_VERSION 1

static int read_words(const json_t *array, const char *key, const char **words, struct error *error)
{
    size_t count = json_array_size(array);
    bool fit = !array || (json_is_array(array) && count < LANGUAGE_MAX_WORDS);
    for (size_t i = 0; fit && i < count; i++)
        fit = (words[i] = json_string_value(json_array_get(array, i)));
    if (!fit)
        return fail(error, EINVAL, "\"%s\" must be an array of fewer than %d strings", key,
                    LANGUAGE_MAX_WORDS);
    return 0;
}

static int read_text(const json_t *value, const char *key, const char **text, struct error *error)
{
    *text = json_string_value(value);
    return value && !*text ? fail(error, EINVAL, "\"%s\" must be a string", key) : 0;
}

static int read_language(struct language *language, json_t *entry, struct error *error)
{
    json_t *name, *extensions, *image, *run;
    json_t *aliases = NULL, *compile = NULL, *unix_lines = NULL, *before = NULL, *after = NULL;
    json_error_t mistake;
    if (json_unpack_ex(entry, &mistake, JSON_STRICT,
                       "{s:o, s?o, s:o, s:o, s?o, s:o, s?o, s?o, s?o}", "name", &name, "aliases",
                       &aliases, "extensions", &extensions, "image", &image, "compile", &compile,
                       "run", &run, "unix_lines", &unix_lines, "before_test", &before, "after_test",
                       &after) < 0)
        return fail(error, EINVAL, "%s", mistake.text);
    if (unix_lines && !json_is_boolean(unix_lines))
        return fail(error, EINVAL, "\"unix_lines\" must be true or false");
    language->unix_lines = json_is_true(unix_lines);
    TRY(read_text(name, "name", &language->name, error));
    TRY(read_text(image, "image", &language->image, error));
    TRY(read_text(before, "before_test", &language->before_test, error));
    TRY(read_text(after, "after_test", &language->after_test, error));
    TRY(read_words(aliases, "aliases", language->aliases, error));
    TRY(read_words(extensions, "extensions", language->extensions, error));
    TRY(read_words(compile, "compile", language->compile, error));
    TRY(read_words(run, "run", language->run, error));
    if (!language->extensions[0] || !language->run[0])
        return fail(error, EINVAL, "\"extensions\" and \"run\" cannot be empty");
    for (const char **extension = language->extensions; *extension; extension++)
        *extension += **extension == '.';
    return 0;
}

static int parse(struct language_file *file, struct bytes *text, struct error *error)
{
    TRY(encoding_make_utf8(text));
    json_error_t mistake;
    file->root = json_loadb(text->data, text->size, JSON_REJECT_DUPLICATES, &mistake);
    if (!file->root)
        return fail(error, EINVAL, "line %d: %s", mistake.line, mistake.text);
    json_t *version = NULL, *entries;
    if (json_unpack_ex(file->root, &mistake, JSON_STRICT, "{s?o, s:o}", "version", &version,
                       "languages", &entries) < 0)
        return fail(error, EINVAL, "%s", mistake.text);
    if (version && json_number_value(version) != FORMAT_VERSION)
        return fail(error, EINVAL, "\"version\" must be the number %d in this release",
                    FORMAT_VERSION);
    if (!json_is_array(entries))
        return fail(error, EINVAL, "\"languages\" must be an array");
    file->items = calloc(json_array_size(entries) + 1, sizeof *file->items);
    if (!file->items)
        return -ENOMEM;
    for (; file->count < json_array_size(entries); file->count++) {
        int status =
            read_language(&file->items[file->count], json_array_get(entries, file->count), error);
        if (status < 0)
            return fail_within(error, status, "language %zu", file->count + 1);
    }
    return 0;
}

int language_file_read(struct language_file *file, struct error *error)
{
    struct path path;
    if (!places_config_file("languages.json", &path))
        return 0;
    AUTO_CLOSE int fd = open(path.text, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && (errno == ENOENT || errno == ENOTDIR))
        return 0;
    CLEANUP(bytes_free) struct bytes text = {0};
    int status = fd < 0 ? -errno : bytes_read(&text, fd, MIB);
    if (status < 0)
        return fail(error, -status, "cannot read %s: %s", path.text, strerror(-status));
    status = parse(file, &text, error);
    return status < 0 ? fail_within(error, status, "%s", path.text) : 0;
}

void language_file_free(struct language_file *file)
{
    json_decref(file->root);
    free(file->items);
    *file = (struct language_file){0};
}
