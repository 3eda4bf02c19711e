#include "mayfly/job/cell.h"

#include <string.h>

#include "guest/protocol/lasting.h"
#include "vmm/base/cleanup.h"

#define MAX_PARTS 10000

static const struct {
    const char *name;
    bool is_binary;
} forms[] = {
    {"text", false}, {"html", false}, {"markdown", false},   {"svg", false}, {"latex", false},
    {"json", false}, {"png", true},   {"javascript", false}, {"jpeg", true}, {"pdf", true},
};

/* Starts as `{.parts = ...}`. */
struct part_reader {
    const struct blob *parts;
    uint64_t offset;
    size_t count;
    struct cell_part head;
    struct blob content; /* borrowed */
};

static bool next_part(struct part_reader *reader)
{
    struct cell_part *head = &reader->head;
    if (++reader->count > MAX_PARTS ||
        blob_read(reader->parts, reader->offset, head, sizeof *head) != sizeof *head ||
        head->size > reader->parts->size - reader->offset - sizeof *head)
        return false;
    reader->content = *reader->parts;
    reader->content.start += reader->offset + sizeof *head;
    reader->content.size = head->size;
    reader->offset += sizeof *head + head->size;
    return true;
}

static bool part_is(const struct part_reader *reader, const char *name)
{
    return strncmp(reader->head.name, name, sizeof reader->head.name) == 0;
}

/* The parts that are not a display's own. Those that did not come have no spool. */
struct cell_summary {
    struct blob count, value, error_name, error_text, traceback;
};

static void write_form(struct json_writer *writer, const struct part_reader *reader, unsigned *seen)
{
    for (size_t i = 0; i < ARRAY_LENGTH(forms); i++) {
        if (!part_is(reader, forms[i].name) || (*seen & 1u << i))
            continue;
        *seen |= 1u << i;
        if (forms[i].is_binary)
            json_write_base64(writer, forms[i].name, &reader->content);
        else
            json_write_text(writer, forms[i].name, &reader->content);
    }
}

static void write_displays(struct json_writer *writer, const struct blob *parts,
                           struct cell_summary *summary)
{
    bool is_open = false, is_value = false;
    unsigned seen = 0;
    json_write_open(writer, "displays", '[');
    for (struct part_reader reader = {.parts = parts}; next_part(&reader);) {
        struct blob *field = part_is(&reader, "count")              ? &summary->count
                             : part_is(&reader, "error_name")       ? &summary->error_name
                             : part_is(&reader, "error_text")       ? &summary->error_text
                             : part_is(&reader, "traceback")        ? &summary->traceback
                             : is_value && part_is(&reader, "text") ? &summary->value
                                                                    : NULL;
        if (field)
            *field = reader.content;
        if (part_is(&reader, "value") || part_is(&reader, "display")) {
            if (is_open)
                json_write_close(writer, '}');
            is_open = true;
            is_value = part_is(&reader, "value");
            seen = 0;
            json_write_open(writer, NULL, '{');
            json_write(writer, "is_value", json_boolean(is_value));
        } else if (is_open) {
            write_form(writer, &reader, &seen);
        }
    }
    if (is_open)
        json_write_close(writer, '}');
    json_write_close(writer, ']');
}

void cell_write_json(struct json_writer *writer, const struct blob *parts)
{
    struct cell_summary summary = {0};
    write_displays(writer, parts, &summary);

    char digits[10] = "";
    if (summary.count.size > 0)
        blob_read(&summary.count, 0, digits, sizeof digits - 1);
    json_write(writer, "execution_count", json_integer(strtol(digits, NULL, 10)));
    if (summary.value.shared)
        json_write_text(writer, "value", &summary.value);
    else
        json_write(writer, "value", json_null());
    if (!summary.error_name.shared) {
        json_write(writer, "exception", json_null());
        return;
    }
    json_write_open(writer, "exception", '{');
    json_write_text(writer, "name", &summary.error_name);
    json_write_text(writer, "message", &summary.error_text);
    json_write_text(writer, "traceback", &summary.traceback);
    json_write_close(writer, '}');
}
