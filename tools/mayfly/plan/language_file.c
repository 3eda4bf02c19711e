#include "mayfly/plan/language_file.h"

#include <fcntl.h>
#include <string.h>

#include "mayfly/common/encoding.h"
#include "mayfly/common/places.h"
#include "mayfly/config/schema.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

/* These two borrow their texts from the document. */
static int read_word_list(void *field, const struct document *document, json_t *object,
                          const char *key)
{
    const char **words = field;
    const json_t *array = json_object_get(object, key);
    bool fit = json_is_array(array) && json_array_size(array) < LANGUAGE_MAX_WORDS;
    for (size_t i = 0; fit && i < json_array_size(array); i++)
        fit = (words[i] = json_string_value(json_array_get(array, i)));
    if (!fit)
        return document_fail(
            document, object, key,
            "\"%s\" must be an array of fewer than %d strings, such as [\"a\", \"b\"]", key,
            LANGUAGE_MAX_WORDS);
    return 0;
}

static int read_text(void *field, const struct document *document, json_t *object, const char *key)
{
    if (!(*(const char **)field = json_string_value(json_object_get(object, key))))
        return document_fail(document, object, key, "\"%s\" must be a string", key);
    return 0;
}

#define FIELD(name) #name, offsetof(struct language, name)

static const struct schema_key language_keys[] = {
    {FIELD(name), .read = read_text},
    {FIELD(aliases), .read = read_word_list},
    {FIELD(extensions), .read = read_word_list},
    {FIELD(image), .read = read_text},
    {FIELD(compile), .read = read_word_list},
    {FIELD(run), .read = read_word_list},
    {FIELD(unix_lines), .set = set_flag},
    {FIELD(before_test), .read = read_text},
    {FIELD(after_test), .read = read_text},
    {0},
};

static int read_language(struct language *language, const struct document *document, json_t *entry)
{
    TRY(schema_read(language, language_keys, document, entry));
    const char *missing = !language->name            ? "name"
                          : !language->extensions[0] ? "extensions"
                          : !language->image         ? "image"
                          : !language->run[0]        ? "run"
                                                     : NULL;
    if (missing)
        return document_fail(document, entry, missing,
                             "a language needs \"%s\", which is missing or empty", missing);
    for (const char **extension = language->extensions; *extension; extension++)
        *extension += **extension == '.';
    return 0;
}

static int read_languages(void *field, const struct document *document, json_t *root,
                          const char *key)
{
    struct language_file *file = field;
    json_t *entries = json_object_get(root, key);
    size_t count = json_array_size(entries);
    if (!(file->items = calloc(count + 1, sizeof *file->items)))
        return fail_errno(document->error, "cannot keep the languages");
    for (; file->count < count && json_is_object(json_array_get(entries, file->count));
         file->count++)
        TRY(read_language(&file->items[file->count], document,
                          json_array_get(entries, file->count)));
    if (!json_is_array(entries) || file->count < count)
        return document_fail(document, root, key,
                             "\"%s\" must be an array of objects, one for each language", key);
    return 0;
}

static const struct schema_key file_keys[] = {
    {"version", .read = schema_read_version},
    {"languages", .read = read_languages},
    {0},
};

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
    TRY(encoding_make_utf8(&text));
    CLEANUP(document_close) struct document document = {0};
    TRY(document_open(&document, "the file", path.text, &text, error));
    file->root = json_incref(document.root);
    return schema_read(file, file_keys, &document, document.root);
}

void language_file_free(struct language_file *file)
{
    json_decref(file->root);
    free(file->items);
    *file = (struct language_file){0};
}
