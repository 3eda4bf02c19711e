#include "mayfly/job/value_comparison.h"

#include <float.h>
#include <jansson.h>
#include <math.h>
#include <string.h>

#include "mayfly/common/json_tokens.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"

/* jansson would round numbers, so it is given only strings, each with its kind in front. */
#define WORD_TAG "w"
#define STRING_TAG "s"

static size_t count_tokens(const struct bytes *text)
{
    size_t count = 0;
    for (size_t at = 0; at < text->size;) {
        struct json_token token = json_token_at(text->data + at, text->size - at);
        count += token.kind != JSON_TOKEN_SPACE;
        at += token.size;
    }
    return count;
}

static int append_tagged(struct bytes *to, struct json_token token)
{
    if (token.kind == JSON_TOKEN_STRING)
        return bytes_append_text(to, "\"" STRING_TAG)
                   ?: json_put_whole_string(sink_to_bytes(to), token.text + 1, token.size - 1);
    if (token.kind == JSON_TOKEN_WORD)
        return bytes_append_text(to, "\"" WORD_TAG) ?: bytes_append(to, token.text, token.size)
                   ?: bytes_append_text(to, "\"");
    return bytes_append(to, token.text, token.size);
}

/* `*value` is NULL if the text is not JSON. */
static int parse_tagged(const struct bytes *text, json_t **value)
{
    CLEANUP(bytes_free) struct bytes tagged = {0};
    for (size_t at = 0; at < text->size;) {
        struct json_token token = json_token_at(text->data + at, text->size - at);
        TRY(append_tagged(&tagged, token));
        at += token.size;
    }
    json_error_t mistake;
    *value = json_loadb(tagged.data ?: "", tagged.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &mistake);
    return !*value && json_error_code(&mistake) == json_error_out_of_memory ? -ENOMEM : 0;
}

/* A float with no fraction is spelled in full, since a double would make large neighbours equal. */
struct whole_number {
    char text[DBL_MAX_10_EXP + 4];
};

static const char *spell_whole(struct whole_number *whole, const char *word)
{
    char *end;
    double number = strtod(word, &end);
    if (*end || !strpbrk(word, ".eE") || !isfinite(number) ||
        (fabs(number) < 0x1p53 && number != (double)(int64_t)number))
        return word;
    snprintf(whole->text, sizeof whole->text, "%.0f", number + 0.0);
    return whole->text;
}

static bool words_match(const struct comparison *comparison, const char *got, const char *wanted)
{
    struct whole_number wholes[2];
    if (strcmp(spell_whole(&wholes[0], got), spell_whole(&wholes[1], wanted)) == 0)
        return true;
    if (comparison->kind == COMPARE_FLOAT)
        return comparison_numbers_match(comparison, got, wanted);
    return strpbrk(got, ".eE") && strpbrk(wanted, ".eE") &&
           comparison_numbers_match(&(struct comparison){0}, got, wanted);
}

/* NOLINTNEXTLINE(misc-no-recursion): jansson bounds the depth. */
static bool trees_match(const struct comparison *comparison, json_t *got, json_t *wanted)
{
    if (!got || !wanted || json_typeof(got) != json_typeof(wanted) ||
        json_array_size(got) != json_array_size(wanted) ||
        json_object_size(got) != json_object_size(wanted))
        return false;
    const char *key, *texts[] = {json_string_value(got), json_string_value(wanted)};
    if (texts[0] && texts[0][0] == WORD_TAG[0] && texts[1][0] == WORD_TAG[0])
        return words_match(comparison, texts[0] + 1, texts[1] + 1);
    if (texts[0])
        return json_equal(got, wanted) ||
               (comparison->ignores_case && strlen(texts[0]) == json_string_length(wanted) &&
                json_string_length(got) == json_string_length(wanted) &&
                strcasecmp(texts[0], texts[1]) == 0);
    size_t i;
    json_t *each;
    json_array_foreach (wanted, i, each)
        if (!trees_match(comparison, json_array_get(got, i), each))
            return false;
    json_object_foreach (wanted, key, each)
        if (!trees_match(comparison, json_object_get(got, key), each))
            return false;
    return true;
}

int values_match(const struct comparison *comparison, const struct bytes *returned,
                 const struct bytes *expected)
{
    /* This also keeps a guest from choosing how much memory the parsing takes. */
    if (count_tokens(returned) != count_tokens(expected))
        return 0;
    json_auto_t *got = NULL, *wanted = NULL;
    TRY(parse_tagged(returned, &got) ?: parse_tagged(expected, &wanted));
    return trees_match(comparison, got, wanted);
}
