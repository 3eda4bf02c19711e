#include "mayfly/fronts/report/kinds.h"

#include <string.h>

#include "mayfly/common/text.h"
#include "vmm/base/cleanup.h"

#define EXCERPT_END_BYTES 1000

static struct failure_kind *find_kind(struct failure_kinds *kinds, const struct sample *job,
                                      const char *name)
{
    for (size_t i = 0; i < kinds->count; i++)
        if (strcmp(kinds->items[i].name, name) == 0 &&
            strcmp(kinds->items[i].verdict.text, job->label.text) == 0)
            return &kinds->items[i];
    if (kinds->count >= MAX_NAMED_KINDS && name[0] && strcmp(name, OTHERS) != 0)
        return find_kind(kinds, job, OTHERS);

    struct failure_kind *items = reallocarray(kinds->items, kinds->count + 1, sizeof *items);
    if (!items)
        return NULL;
    kinds->items = items;
    struct failure_kind *kind = &items[kinds->count++];
    *kind = (struct failure_kind){.verdict = job->label};
    memcpy(kind->name, name, strlen(name));
    kind->examples = calloc(MAX_EXAMPLES, sizeof *kind->examples);
    return kind->examples ? kind : NULL;
}

static int take_excerpt(struct bytes *to, struct bytes text)
{
    if (text.size <= 2 * EXCERPT_END_BYTES)
        return bytes_append(to, text.data, text.size);
    size_t head = text_whole_length(text.data, EXCERPT_END_BYTES);
    size_t tail = text_whole_length(text.data, text.size - EXCERPT_END_BYTES);
    TRY(bytes_append(to, text.data, head));
    TRY(bytes_append_format(to, "\n[%zu bytes left out]\n", tail - head));
    return bytes_append(to, text.data + tail, text.size - tail);
}

static void take_json(char *to, size_t capacity, struct spelled spelled)
{
    text_escape(to, capacity, spelled.text, spelled.size);
}

static int fill_example(struct failure_example *example, const struct sample *job,
                        const struct sample *failed)
{
    sample_mention(job, &example->job);
    if (failed != job) {
        struct bytes id = sample_text(failed, SAMPLE_ID);
        text_escape(example->case_id, sizeof example->case_id, id.data, id.size);
    }
    if (spelled_is_given(job->fields[SAMPLE_META]))
        take_json(example->meta, sizeof example->meta, job->fields[SAMPLE_META]);
    take_json(example->return_value, sizeof example->return_value,
              failed->fields[SAMPLE_RETURN_VALUE]);
    TRY(take_excerpt(&example->output[0], sample_text(failed, SAMPLE_STDOUT)));
    return take_excerpt(&example->output[1], sample_text(failed, SAMPLE_STDERR));
}

/* The samples of a task come together, and would otherwise be all the examples. */
static bool wants_example(const struct failure_kind *kind, uint64_t group, const char *detail)
{
    if (kind->example_count == MAX_EXAMPLES)
        return false;
    for (size_t i = 0; group != 0 && i < kind->example_count; i++)
        if (kind->examples[i].group == group && strcmp(kind->examples[i].cause.detail, detail) == 0)
            return false;
    return true;
}

int failure_kinds_add(struct failure_kinds *kinds, const struct sample *job, uint64_t group,
                      struct error *error)
{
    if (!kinds->finder)
        TRY(cause_finder_open(&kinds->finder, error));
    CLEANUP(sample_free) struct sample failed_case = {0};
    int has_case = sample_find_case(job, &failed_case, error);
    TRY(has_case);
    const struct sample *failed = has_case ? &failed_case : job;
    struct failure_cause cause;
    cause_find(kinds->finder, failed, &cause);

    struct failure_kind *kind = find_kind(kinds, job, cause.name);
    if (!kind)
        return -ENOMEM;
    kind->count++;
    if (!wants_example(kind, group, cause.detail))
        return 0;
    struct failure_example *example = &kind->examples[kind->example_count++];
    example->group = group;
    example->cause = cause;
    return fill_example(example, job, failed);
}

static int compare_kinds(const void *left, const void *right)
{
    const struct failure_kind *a = left, *b = right;
    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    return strcmp(a->verdict.text, b->verdict.text) ?: strcmp(a->name, b->name);
}

void failure_kinds_sort(struct failure_kinds *kinds)
{
    if (kinds->count > 0)
        qsort(kinds->items, kinds->count, sizeof *kinds->items, compare_kinds);
}

void failure_kinds_free(struct failure_kinds *kinds)
{
    for (size_t i = 0; i < kinds->count; i++) {
        struct failure_kind *kind = &kinds->items[i];
        for (size_t j = 0; j < kind->example_count; j++) {
            bytes_free(&kind->examples[j].output[0]);
            bytes_free(&kind->examples[j].output[1]);
        }
        free(kind->examples);
    }
    free(kinds->items);
    cause_finder_close(&kinds->finder);
    *kinds = (struct failure_kinds){0};
}
