#include "mayfly/fronts/report/sample.h"

#include <string.h>

#include "mayfly/common/text.h"
#include "vmm/base/cleanup.h"

#define MAX_NUMBER 1e18
#define MAX_PART_OF_CHARACTER 3

static const char *const keys[SAMPLE_FIELD_COUNT] = {
    [SAMPLE_LINE] = "line",
    [SAMPLE_ID] = "id",
    [SAMPLE_VERDICT] = "verdict",
    [SAMPLE_EXIT_CODE] = "exit_code",
    [SAMPLE_SIGNAL] = "signal",
    [SAMPLE_STDOUT] = "stdout",
    [SAMPLE_STDERR] = "stderr",
    [SAMPLE_WALL_MS] = "wall_ms",
    [SAMPLE_PEAK_MEMORY] = "peak_memory_bytes",
    [SAMPLE_PEAK_RSS] = "peak_rss_bytes",
    [SAMPLE_MESSAGE] = "message",
    [SAMPLE_RETURN_VALUE] = "return_value",
    [SAMPLE_CASES] = "cases",
    [SAMPLE_META] = "meta",
};

const char *sample_key(enum sample_field field)
{
    return keys[field];
}

static void keep_member(struct sample *sample, const struct json_members *members)
{
    for (size_t i = 0; i < SAMPLE_FIELD_COUNT; i++) {
        if (strcmp(json_string_value(members->key), keys[i]) != 0)
            continue;
        json_decref(sample->fields[i].value);
        sample->fields[i] = spelled_member(members);
        json_incref(members->value);
        return;
    }
}

int sample_parse(struct sample *sample, const char *text, size_t size, struct error *error)
{
    if (text[0] != '{')
        return fail(error, EINVAL, "it is not a JSON object");
    CLEANUP(json_members_free) struct json_members members = {.text = text, .size = size};
    int more;
    while ((more = json_members_next(&members, error)) > 0)
        keep_member(sample, &members);
    if (more < 0)
        return members.at + MAX_PART_OF_CHARACTER >= size ? -ENODATA : more;
    const json_t *verdict = sample->fields[SAMPLE_VERDICT].value;
    if (json_string_length(verdict) == 0)
        return fail(error, EINVAL, "it has no \"verdict\"");
    text_escape(sample->label.text, sizeof sample->label.text, json_string_value(verdict),
                json_string_length(verdict));
    sample->verdict = verdict_find(sample->label.text);
    return 0;
}

int sample_find_case(const struct sample *job, struct sample *found, struct error *error)
{
    struct spelled_items cases = {.array = job->fields[SAMPLE_CASES]};
    int more;
    while ((more = spelled_items_next(&cases)) > 0)
        if (json_equal(json_object_get(cases.item.value, keys[SAMPLE_VERDICT]),
                       job->fields[SAMPLE_VERDICT].value))
            return sample_parse(found, cases.item.text, cases.item.size, error) ?: 1;
    return more;
}

bool sample_is_judged(const struct sample *sample)
{
    return sample->verdict != VERDICT_ERROR && sample->verdict != VERDICT_INVALID &&
           sample->verdict != VERDICT_CANCELLED;
}

double sample_number(const struct sample *sample, enum sample_field field)
{
    double number = json_number_value(sample->fields[field].value);
    return number > 0 ? MIN(number, MAX_NUMBER) : 0;
}

struct bytes sample_text(const struct sample *sample, enum sample_field field)
{
    struct spelled spelled = sample->fields[field];
    if (json_is_string(spelled.value))
        return (struct bytes){.data = (char *)json_string_value(spelled.value),
                              .size = json_string_length(spelled.value)};
    if (spelled_is_given(spelled))
        return (struct bytes){.data = (char *)spelled.text, .size = spelled.size};
    return (struct bytes){.data = ""};
}

void sample_free(struct sample *sample)
{
    for (size_t i = 0; i < SAMPLE_FIELD_COUNT; i++)
        json_decref(sample->fields[i].value);
    *sample = (struct sample){0};
}

void sample_mention(const struct sample *sample, struct job_mention *mention)
{
    *mention = (struct job_mention){.line = (uint64_t)sample_number(sample, SAMPLE_LINE),
                                    .verdict = sample->label};
    struct bytes id = sample_text(sample, SAMPLE_ID);
    memcpy(mention->id, id.data, text_whole_length(id.data, MIN(id.size, sizeof mention->id - 1)));
}
