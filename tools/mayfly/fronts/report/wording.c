#include "mayfly/fronts/report/wording.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define MAX_SHOWN_ID 80

/* The arguments for "%ju thing%s". */
#define COUNTED(count) (uintmax_t)(count), (count) == 1 ? "" : "s"

__attribute__((format(printf, 1, 2))) static struct escaped_text phrase(const char *format, ...)
{
    char text[2 * sizeof(struct escaped_text)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return escaped(text);
}

#define WARN(...) TRY(texts_add(warnings, phrase(__VA_ARGS__).text))

static int warn_of_verdicts(const struct report_summary *summary, struct texts *warnings)
{
    if (summary->unjudged)
        WARN("pass@k leaves out %ju result%s with the verdict error, invalid or cancelled.",
             COUNTED(summary->unjudged));
    for (size_t i = 0; i < summary->verdict_count; i++) {
        const struct verdict_total *total = &summary->verdicts[i];
        if (total->verdict == VERDICT_CRASHED || total->verdict == VERDICT_DENIED ||
            total->verdict == VERDICT_COUNT)
            WARN("pass@k counts %ju result%s with the verdict %s as failed, though the code may "
                 "not be at fault.",
                 COUNTED(total->count), total->label.text);
    }
    return 0;
}

static int warn_of_groups(const struct report_summary *summary, struct texts *warnings)
{
    uint64_t nameless = summary->judged_by[GROUP_BY_NOTHING];
    if (nameless && summary->group_path)
        WARN("pass@k leaves out %ju result%s with no %s.", COUNTED(nameless), summary->group_path);
    else if (nameless && summary->grouped_by)
        WARN("pass@k makes a group of each result with no meta, and found %ju.",
             (uintmax_t)nameless);
    if (summary->census.unjudged)
        WARN("pass@k leaves out %ju group%s in which no result was judged.",
             COUNTED(summary->census.unjudged));
    for (size_t i = 0; i < summary->pass_at_count; i++) {
        const struct pass_at *pass = &summary->pass_at[i];
        if (pass->short_groups)
            WARN("pass@%ju is unknown, because of %ju group%s with fewer than %ju samples. The "
                 "smallest has %ju.",
                 (uintmax_t)pass->k, COUNTED(pass->short_groups), (uintmax_t)pass->k,
                 (uintmax_t)summary->census.fewest_samples);
    }
    return 0;
}

int wording_warnings(const struct report_summary *summary, struct texts *warnings)
{
    if (summary->torn_line)
        WARN("Line %ju is cut short, and is left out. The batch may not have finished.",
             (uintmax_t)summary->torn_line);
    if (summary->results == 0)
        WARN("There are no results.");
    TRY(warn_of_verdicts(summary, warnings));
    return warn_of_groups(summary, warnings);
}

struct escaped_text wording_groups(const struct report_summary *summary)
{
    const struct group_census *census = &summary->census;
    if (census->groups == 0)
        return phrase("no groups");
    if (!summary->grouped_by)
        return phrase("%ju result%s with no meta, each a group of its own",
                      COUNTED(census->groups));
    if (census->fewest_samples == census->most_samples)
        return phrase("%ju group%s by %s, each of %ju sample%s", COUNTED(census->groups),
                      summary->grouped_by, COUNTED(census->most_samples));
    return phrase("%ju group%s by %s, of %ju to %ju samples", COUNTED(census->groups),
                  summary->grouped_by, (uintmax_t)census->fewest_samples,
                  (uintmax_t)census->most_samples);
}

struct escaped_text wording_pass_at(const struct pass_at *pass)
{
    return pass->is_known ? phrase("%.4f", pass->value) : phrase("unknown");
}

struct escaped_text wording_job(const struct job_mention *job, const char *case_id)
{
    char id[MAX_SHOWN_ID] = "a job with no id";
    if (job->id[0])
        text_escape(id, sizeof id, job->id, strlen(job->id));
    if (job->line)
        return phrase("%s (line %ju%s%s)", id, (uintmax_t)job->line, case_id[0] ? ", case " : "",
                      case_id);
    return case_id[0] ? phrase("%s (case %s)", id, case_id) : phrase("%s", id);
}
