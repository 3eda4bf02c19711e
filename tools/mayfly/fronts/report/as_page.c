#include <string.h>

#include "mayfly/fronts/report/forms.h"
#include "mayfly/fronts/report/html.h"
#include "mayfly/fronts/report/wording.h"
#include "vmm/base/cleanup.h"

static void write_bar_and_count(FILE *to, uint64_t passed, uint64_t others, uint64_t scale)
{
    html_bar(to, (double)passed, (double)others, (double)scale);
    fputs("<span class=\"number\">", to);
    html_count(to, passed + others);
    fputs("</span>", to);
}

static void write_row(FILE *to, const char *label, uint64_t passed, uint64_t others, uint64_t scale)
{
    html_wrap(to, "<div class=\"row\"><span>", label, "</span>");
    write_bar_and_count(to, passed, others, scale);
    fputs("</div>\n", to);
}

static void write_head(FILE *to, const struct report_summary *summary)
{
    html_wrap(to, "<h1>", summary->source, "</h1>\n");
    html_wrap(to, "<p class=\"faint\">Scores are over ", wording_groups(summary).text, ".</p>\n");
    fputs("<div class=\"figures\">\n<div class=\"figure\">Results<b>", to);
    html_count(to, summary->results);
    fputs("</b></div>\n<div class=\"figure\">Passed<b>", to);
    html_count(to, summary->passed);
    fputs("</b></div>\n", to);
    for (size_t i = 0; i < summary->pass_at_count; i++) {
        fprintf(to, "<div class=\"figure\">pass@%ju", (uintmax_t)summary->pass_at[i].k);
        html_wrap(to, "<b>", wording_pass_at(&summary->pass_at[i]).text, "</b></div>\n");
    }
    fputs("</div>\n", to);
    if (summary->warnings.count == 0)
        return;
    fputs("<ul class=\"warnings\">\n", to);
    for (size_t i = 0; i < summary->warnings.count; i++)
        html_wrap(to, "<li>", summary->warnings.items[i], "</li>\n");
    fputs("</ul>\n", to);
}

static void write_verdicts(FILE *to, const struct report_summary *summary)
{
    fputs("<section>\n<h2>Verdicts</h2>\n", to);
    for (size_t i = 0; i < summary->verdict_count; i++) {
        const struct verdict_total *total = &summary->verdicts[i];
        uint64_t passed = total->verdict == VERDICT_OK ? total->count : 0;
        write_row(to, total->label.text, passed, total->count - passed, summary->verdicts[0].count);
    }
    fputs("</section>\n", to);
}

static void write_shares(FILE *to, const struct group_census *census)
{
    static const char *const names[SHARE_BANDS] = {"none",   "0–25%",   "25–50%",
                                                   "50–75%", "75–100%", "all"};
    if (census->most_samples < 2)
        return;
    uint64_t scale = 0;
    for (size_t i = 0; i < SHARE_BANDS; i++)
        scale = MAX(scale, census->by_share[i]);
    fputs("<section>\n<h2>Groups, by the share of samples that passed</h2>\n", to);
    write_row(to, names[0], 0, census->by_share[0], scale);
    for (size_t i = 1; i < SHARE_BANDS; i++)
        write_row(to, names[i], census->by_share[i], 0, scale);
    fputs("</section>\n", to);
}

static void write_part(FILE *to, const char *name, const char *data, size_t size)
{
    if (size == 0)
        return;
    /* A browser drops the first newline in a <pre>. */
    html_wrap(to, "<dt>", name, "</dt><dd><pre>\n");
    html_write(to, data, size);
    fputs("</pre></dd>\n", to);
}

static void write_example(FILE *to, const struct failure_example *example)
{
    html_wrap(to, "<article>\n<h3>", wording_job(&example->job, example->case_id).text, "</h3>\n");
    html_wrap(to, "<p>", example->cause.detail, "</p>\n<dl>\n");
    write_part(to, "meta", example->meta, strlen(example->meta));
    write_part(to, "return value", example->return_value, strlen(example->return_value));
    write_part(to, "stdout", example->output[0].data, example->output[0].size);
    write_part(to, "stderr", example->output[1].data, example->output[1].size);
    fputs("</dl>\n</article>\n", to);
}

static void write_failures(FILE *to, const struct failure_kinds *kinds)
{
    if (kinds->count == 0)
        return;
    fputs("<section>\n<h2>Failures</h2>\n<p class=\"faint\">Open a row to see examples.</p>\n", to);
    for (size_t i = 0; i < kinds->count; i++) {
        const struct failure_kind *kind = &kinds->items[i];
        html_wrap(to, "<details>\n<summary class=\"row\"><span><bdi>",
                  kind->name[0] ? kind->name : kind->verdict.text, "</bdi>");
        if (kind->name[0])
            html_wrap(to, " <span class=\"faint\">", kind->verdict.text, "</span>");
        fputs("</span>", to);
        write_bar_and_count(to, 0, kind->count, kinds->items[0].count);
        fputs("</summary>\n", to);
        for (size_t j = 0; j < kind->example_count; j++)
            write_example(to, &kind->examples[j]);
        fputs("</details>\n", to);
    }
    fputs("</section>\n", to);
}

static void write_spread(FILE *to, const char *title, const struct costs *costs)
{
    uint64_t scale = 0;
    size_t first = COST_BANDS, last = 0;
    for (size_t i = 0; i < COST_BANDS; i++) {
        uint64_t jobs = costs->bands[i][0] + costs->bands[i][1];
        if (jobs == 0)
            continue;
        scale = MAX(scale, jobs);
        first = MIN(first, i);
        last = i;
    }
    html_wrap(to, "<section>\n<h2>Jobs, by ", title, "</h2>\n");
    fputs("<p class=\"faint\"><span class=\"passed\">■</span> passed "
          "<span class=\"others\">■</span> did not pass</p>\n",
          to);
    for (size_t i = first; i <= last; i++)
        write_row(to, costs_band_name(costs, i).text, costs->bands[i][1], costs->bands[i][0],
                  scale);
    fputs("</section>\n", to);
}

static void write_costs(FILE *to, const struct costs *costs, const char *what, const char *most)
{
    if (costs->top_count == 0)
        return;
    fputs("<div class=\"pair\">\n", to);
    write_spread(to, what, costs);
    html_wrap(to, "<section>\n<h2>", most, " jobs</h2>\n<table>\n");
    fprintf(to, "<tr><th>Job</th><th>Verdict</th><th class=\"number\">%s</th></tr>\n",
            costs->unit == COST_TIME ? "Time" : "Memory");
    for (size_t i = 0; i < costs->top_count; i++) {
        const struct ranked_job *ranked = &costs->top[i];
        html_wrap(to, "<tr><td>", wording_job(&ranked->job, "").text, "</td>");
        html_wrap(to, "<td>", ranked->job.verdict.text, "</td>");
        html_wrap(to, "<td class=\"number\">", costs_format(costs, ranked->cost).text,
                  "</td></tr>\n");
    }
    fputs("</table>\n</section>\n</div>\n", to);
}

void summary_print_page(const struct report_summary *summary, FILE *to)
{
    html_begin(to, summary->source);
    write_head(to, summary);
    if (summary->results > 0) {
        fputs("<div class=\"pair\">\n", to);
        write_verdicts(to, summary);
        write_shares(to, &summary->census);
        fputs("</div>\n", to);
    }
    write_failures(to, &summary->failures);
    write_costs(to, &summary->costs[COST_TIME], "elapsed time", "Slowest");
    write_costs(to, &summary->costs[COST_MEMORY], "peak memory", "Largest");
    html_end(to);
}
