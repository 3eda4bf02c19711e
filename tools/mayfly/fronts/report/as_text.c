#include <string.h>

#include "mayfly/fronts/report/forms.h"
#include "mayfly/fronts/report/wording.h"
#include "vmm/base/cleanup.h"

#define MAX_SHOWN_KINDS 20
#define MAX_SHOWN_JOBS 5

static void print_count(const struct report_summary *summary, uint64_t count, FILE *to)
{
    int width = snprintf(NULL, 0, "%ju", (uintmax_t)summary->results);
    fprintf(to, "  %*ju  %5.1f%%  ", width, (uintmax_t)count, summary_percent(summary, count));
}

static void print_failures(const struct report_summary *summary, FILE *to)
{
    const struct failure_kinds *kinds = &summary->failures;
    if (kinds->count > 0)
        fputs("\nFailures\n", to);
    for (size_t i = 0; i < MIN(kinds->count, MAX_SHOWN_KINDS); i++) {
        const struct failure_kind *kind = &kinds->items[i];
        const struct failure_example *example = &kind->examples[0];
        print_count(summary, kind->count, to);
        fprintf(to, "%s%s%s\n", kind->verdict.text, kind->name[0] ? ": " : "", kind->name);
        int indent = snprintf(NULL, 0, "  %ju  100.0%%    ", (uintmax_t)summary->results);
        fprintf(to, "%*ssuch as %s%s%s\n", indent, "",
                wording_job(&example->job, example->case_id).text,
                example->cause.detail[0] ? ": " : "", example->cause.detail);
    }
    if (kinds->count > MAX_SHOWN_KINDS)
        fprintf(to, "  and %zu more, which --json and --html list\n",
                kinds->count - MAX_SHOWN_KINDS);
}

static void print_ranking(const char *title, const struct costs *costs, FILE *to)
{
    size_t count = MIN(costs->top_count, MAX_SHOWN_JOBS), width = 0;
    if (count > 0)
        fprintf(to, "\n%s\n", title);
    for (size_t i = 0; i < count; i++)
        width = MAX(width, strlen(costs->top[i].job.verdict.text));
    for (size_t i = 0; i < count; i++) {
        const struct ranked_job *ranked = &costs->top[i];
        fprintf(to, "  %10s  %-*s  %s\n", costs_format(costs, ranked->cost).text, (int)width,
                ranked->job.verdict.text, wording_job(&ranked->job, "").text);
    }
}

void summary_print_text(const struct report_summary *summary, FILE *to)
{
    fprintf(to, "Verdicts of %ju result%s\n", (uintmax_t)summary->results,
            summary->results == 1 ? "" : "s");
    for (size_t i = 0; i < summary->verdict_count; i++) {
        print_count(summary, summary->verdicts[i].count, to);
        fprintf(to, "%s\n", summary->verdicts[i].label.text);
    }
    fprintf(to, "\nScores over %s\n", wording_groups(summary).text);
    for (size_t i = 0; i < summary->pass_at_count; i++)
        fprintf(to, "  pass@%-4ju %s\n", (uintmax_t)summary->pass_at[i].k,
                wording_pass_at(&summary->pass_at[i]).text);
    print_failures(summary, to);
    print_ranking("Slowest", &summary->costs[COST_TIME], to);
    print_ranking("Largest", &summary->costs[COST_MEMORY], to);
}
