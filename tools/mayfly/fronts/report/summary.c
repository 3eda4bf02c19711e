#include "mayfly/fronts/report/summary.h"

#include <string.h>

#include "mayfly/fronts/report/lines.h"
#include "mayfly/fronts/report/wording.h"
#include "vmm/base/cleanup.h"

static void count_verdict(struct report_summary *summary, struct sample *sample)
{
    size_t new_verdicts = 0;
    for (size_t i = 0; i < summary->verdict_count; i++) {
        struct verdict_total *total = &summary->verdicts[i];
        if (strcmp(total->label.text, sample->label.text) == 0) {
            total->count++;
            return;
        }
        new_verdicts += total->verdict == VERDICT_COUNT;
    }
    if (sample->verdict == VERDICT_COUNT && new_verdicts >= MAX_NEW_VERDICTS &&
        strcmp(sample->label.text, OTHERS) != 0) {
        sample->label = (struct verdict_label){OTHERS};
        count_verdict(summary, sample);
        return;
    }
    summary->verdicts[summary->verdict_count++] =
        (struct verdict_total){sample->label, sample->verdict, 1};
}

static int add_line(struct report_summary *summary, const struct line_reader *line,
                    struct error *error)
{
    CLEANUP(sample_free) struct sample sample = {0};
    TRY(sample_parse(&sample, line->text, line->size, error));
    bool is_judged = sample_is_judged(&sample), has_passed = sample.verdict == VERDICT_OK;
    summary->results++;
    summary->passed += has_passed;
    summary->unjudged += !is_judged;
    count_verdict(summary, &sample);
    for (size_t i = 0; i < COST_UNIT_COUNT; i++)
        costs_add(&summary->costs[i], &sample);

    struct group_key key;
    TRY(group_key_find(&sample, summary->group_path, &key, error));
    summary->judged_by[key.source] += is_judged;
    if (key.source != GROUP_BY_NOTHING)
        TRY(score_table_add(&summary->scores, key.hash, is_judged, has_passed));
    else if (is_judged && !summary->group_path)
        score_table_add_loner(&summary->scores, has_passed);
    return has_passed ? 0 : failure_kinds_add(&summary->failures, &sample, key.hash, error);
}

static int add_lines(struct report_summary *summary, int fd, struct error *error)
{
    CLEANUP(line_reader_free) struct line_reader line = {.decoder = {.fd = fd, .cancel_fd = -1}};
    int more;
    while ((more = line_reader_next(&line, error)) > 0) {
        int status = add_line(summary, &line, error);
        if (status == -ENODATA && !line.has_newline) {
            summary->torn_line = line.number;
        } else if (status == -ENOMEM) {
            return status;
        } else if (status < 0) {
            struct error cause = *error;
            return fail(error, -status, "line %ju: %s%s", (uintmax_t)line.number, cause.text,
                        summary->results ? "" : "; give the results of a batch, one on each line");
        }
    }
    return more;
}

static int compare_totals(const void *left, const void *right)
{
    const struct verdict_total *a = left, *b = right;
    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    return strcmp(a->label.text, b->label.text);
}

static const char *name_grouping(const struct report_summary *summary)
{
    bool by_meta = summary->judged_by[GROUP_BY_META] > 0;
    if (summary->judged_by[GROUP_BY_TASK_ID] > 0)
        return by_meta ? "meta.task_id or meta" : "meta.task_id";
    return by_meta ? "meta" : summary->group_path;
}

static void score(struct report_summary *summary)
{
    static const struct k_list usual = {{1, 10, 100}, 3};
    const struct k_list *ks = summary->ks->count ? summary->ks : &usual;
    summary->census = score_table_census(&summary->scores);
    summary->grouped_by = name_grouping(summary);
    for (size_t i = 0; i < ks->count; i++) {
        struct pass_at pass = score_table_pass_at(&summary->scores, ks->items[i]);
        if (pass.is_known || pass.k == 1 || ks != &usual)
            summary->pass_at[summary->pass_at_count++] = pass;
    }
}

int summary_read(struct report_summary *summary, int fd, struct error *error)
{
    for (enum cost_unit unit = 0; unit < COST_UNIT_COUNT; unit++)
        summary->costs[unit].unit = unit;
    int status = add_lines(summary, fd, error);
    if (status == -ENOMEM)
        return fail(error, ENOMEM, "out of memory");
    TRY(status);
    if (summary->group_path && summary->judged_by[GROUP_BY_NOTHING] && !summary->scores.used)
        return fail(error, EINVAL, "no result has %s (--group-by)", summary->group_path);
    qsort(summary->verdicts, summary->verdict_count, sizeof *summary->verdicts, compare_totals);
    failure_kinds_sort(&summary->failures);
    score(summary);
    return wording_warnings(summary, &summary->warnings) < 0 ? fail(error, ENOMEM, "out of memory")
                                                             : 0;
}

double summary_percent(const struct report_summary *summary, uint64_t count)
{
    return summary->results ? 100.0 * (double)count / (double)summary->results : 0;
}

void summary_free(struct report_summary *summary)
{
    failure_kinds_free(&summary->failures);
    score_table_free(&summary->scores);
    texts_free(&summary->warnings);
}
