#include "mayfly/common/json_members.h"

#include <string.h>

#include "mayfly/common/json.h"
#include "mayfly/common/json_tokens.h"
#include "vmm/base/cleanup.h"

/* Each costs jansson some hundred bytes, however short its text. */
#define MAX_VALUES 500000

static bool is_space(char byte)
{
    return byte != '\0' && strchr(" \t\r\n", byte);
}

static void skip_space(struct json_members *members)
{
    while (members->at < members->size && is_space(members->text[members->at]))
        members->at++;
}

static bool take(struct json_members *members, char mark)
{
    skip_space(members);
    bool found = members->at < members->size && members->text[members->at] == mark;
    members->at += found;
    return found;
}

static int expected(const struct json_members *members, const char *what, struct error *error)
{
    if (members->at == members->size)
        return fail(error, EINVAL, "bad JSON: it ends where %s should be", what);
    return fail(error, EINVAL, "bad JSON at byte %zu: %s expected", members->at + 1, what);
}

static struct bytes rest_of(const struct json_members *members)
{
    return (struct bytes){(char *)members->text + members->at, members->size - members->at, 0,
                          members->mapping};
}

static bool has_too_many_values(const struct json_members *members)
{
    const struct bytes rest = rest_of(members);
    return rest.size >= MAX_VALUES && json_count_values(&rest) >= MAX_VALUES;
}

static json_t *parse_repaired(struct json_members *members, const struct bytes *rest, size_t flags)
{
    CLEANUP(bytes_free) struct bytes text = {0};
    struct json_repair repair = {.drops_huge = true};
    ssize_t size = json_repair(&repair, rest->data, rest->size, sink_to_bytes(&text));
    json_t *value = size <= 0 ? NULL : json_parse(&text, flags & ~JSON_DISABLE_EOF_CHECK, NULL);
    if (value)
        members->value_size = (size_t)size;
    members->lacks_number = repair.dropped_number;
    return value;
}

static int read_value(struct json_members *members, json_t **value, struct error *error)
{
    size_t flags =
        JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL;
    skip_space(members);
    members->value_text = members->text + members->at;
    json_error_t mistake;
    const struct bytes rest = rest_of(members);
    *value = json_parse(&rest, flags, &mistake);
    members->value_size = (size_t)mistake.position;
    members->lacks_number = false;
    members->is_repaired = !*value && members->is_lenient;
    if (members->is_repaired)
        *value = parse_repaired(members, &rest, flags);
    members->at += members->value_size;
    if (*value)
        return 0;
    json_hide_secrets(&mistake, members->text, members->size);
    return fail(error, EINVAL, "bad JSON at byte %zu: %s", members->at, mistake.text);
}

int json_members_next(struct json_members *members, struct error *error)
{
    bool is_first = members->at == 0;
    json_members_free(members);
    if (is_first && !take(members, members->is_array ? '[' : '{'))
        return expected(members, "an object, '{',", error);
    if (is_first && has_too_many_values(members))
        return fail(error, E2BIG, "the JSON has more than %d values", MAX_VALUES);
    if (take(members, members->is_array ? ']' : '}')) {
        skip_space(members);
        return members->at == members->size ? 0 : expected(members, "nothing more", error);
    }
    if (!is_first && !take(members, ','))
        return expected(members, "',' or '}'", error);
    if (members->is_array)
        return read_value(members, &members->value, error) ?: 1;
    if (!take(members, '"'))
        return expected(members, "a key in double quotes", error);
    members->at--;
    TRY(read_value(members, &members->key, error));
    if (strlen(json_string_value(members->key)) != json_string_length(members->key))
        return fail(error, EINVAL, "bad JSON at byte %zu: a key cannot hold a NUL", members->at);
    if (!take(members, ':'))
        return expected(members, "':'", error);
    TRY(read_value(members, &members->value, error));
    return 1;
}

struct json_members json_members_within(const struct json_members *outer)
{
    return (struct json_members){.text = outer->value_text,
                                 .size = outer->value_size,
                                 .mapping = outer->mapping,
                                 .is_lenient = outer->is_lenient,
                                 .is_array = json_is_array(outer->value)};
}

int json_members_check_numbers(const struct json_members *member, struct error *error)
{
    return member->lacks_number ? fail(error, EINVAL, "it cannot hold NaN or an infinity") : 0;
}

void json_members_free(struct json_members *members)
{
    json_decref(TAKE(members->key));
    json_decref(TAKE(members->value));
}
