#include "mayfly/fronts/cli/table.h"

#include <stdio.h>
#include <string.h>

#include "mayfly/common/text.h"
#include "vmm/base/units.h"

#define MAX_COLUMNS 10

/* The heading is the row that does not exist. */
static struct escaped_text cell(const json_t *row, const struct column *column)
{
    json_t *value = json_object_get(row, column->key), *item;
    if (!row || json_is_string(value))
        return escaped(row ? json_string_value(value) : column->title);
    if (json_is_integer(value) && strstr(column->key, "_bytes"))
        return escaped(format_size((uint64_t)json_integer_value(value)).text);

    CLEANUP(bytes_free) struct bytes text = {0};
    size_t index;
    const char *key;
    if (json_is_integer(value))
        bytes_append_format(&text, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    json_array_foreach (value, index, item)
        bytes_append_format(&text, "%s%s", index ? " " : "", json_string_value(item));
    json_object_foreach (value, key, item)
        bytes_append_format(&text, "%s%s=%s", text.size ? "," : "", key, json_string_value(item));
    return escaped(text.data ?: "");
}

static void print_row(const json_t *row, const struct column *columns, const int *widths)
{
    int owed = 0;
    for (size_t i = 0; columns[i].key; i++) {
        struct escaped_text text = cell(row, &columns[i]);
        if (text.text[0])
            owed -= printf("%*s%s", owed, "", text.text);
        owed += widths[i] + 2;
    }
    printf("\n");
}

int table_print(struct call *call, const json_t *rows, const struct column *columns)
{
    if (call->json)
        return call_print_json(call, rows);
    int widths[MAX_COLUMNS] = {0};
    for (size_t row = 0; row <= json_array_size(rows); row++)
        for (size_t i = 0; columns[i].key; i++)
            widths[i] =
                MAX(widths[i], (int)strlen(cell(json_array_get(rows, row), &columns[i]).text));
    print_row(NULL, columns, widths);
    for (size_t row = 0; row < json_array_size(rows); row++)
        print_row(json_array_get(rows, row), columns, widths);
    return 0;
}
