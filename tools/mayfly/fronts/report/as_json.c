#include "mayfly/common/json.h"
#include "mayfly/common/json_writer.h"
#include "mayfly/fronts/report/forms.h"

static int write_stream(void *stream, const void *data, size_t size)
{
    fwrite(data, 1, size, stream);
    return 0;
}

static void write_count(struct json_writer *writer, const char *key, uint64_t count)
{
    json_write(writer, key, json_integer((json_int_t)count));
}

static void write_words(struct json_writer *writer, const char *key, const char *text)
{
    json_write(writer, key, text && text[0] ? json_any_string(text) : json_null());
}

static void write_job(struct json_writer *writer, const struct job_mention *job)
{
    json_write(writer, "line", job->line ? json_integer((json_int_t)job->line) : json_null());
    write_words(writer, "id", job->id);
}

static void write_scores(struct json_writer *writer, const struct report_summary *summary)
{
    write_words(writer, "group_by", summary->grouped_by);
    write_count(writer, "groups", summary->census.groups);
    write_count(writer, "min_samples", summary->census.fewest_samples);
    write_count(writer, "max_samples", summary->census.most_samples);
    json_write_open(writer, "pass_at", '{');
    for (size_t i = 0; i < summary->pass_at_count; i++) {
        const struct pass_at *pass = &summary->pass_at[i];
        char k[24];
        snprintf(k, sizeof k, "%ju", (uintmax_t)pass->k);
        json_write(writer, k, pass->is_known ? json_real(pass->value) : json_null());
    }
    json_write_close(writer, '}');
}

static void write_kind(struct json_writer *writer, const struct failure_kind *kind)
{
    json_write_open(writer, NULL, '{');
    write_words(writer, "verdict", kind->verdict.text);
    write_words(writer, "exception", kind->name);
    write_count(writer, "count", kind->count);
    json_write_open(writer, "examples", '[');
    for (size_t i = 0; i < kind->example_count; i++) {
        json_write_open(writer, NULL, '{');
        write_job(writer, &kind->examples[i].job);
        write_words(writer, "case", kind->examples[i].case_id);
        write_words(writer, "detail", kind->examples[i].cause.detail);
        json_write_close(writer, '}');
    }
    json_write_close(writer, ']');
    json_write_close(writer, '}');
}

static void write_ranking(struct json_writer *writer, const char *key, const struct costs *costs)
{
    json_write_open(writer, key, '[');
    for (size_t i = 0; i < costs->top_count; i++) {
        const struct ranked_job *ranked = &costs->top[i];
        json_write_open(writer, NULL, '{');
        write_job(writer, &ranked->job);
        write_words(writer, "verdict", ranked->job.verdict.text);
        if (costs->unit == COST_TIME) {
            json_write(writer, "wall_ms", json_real(ranked->cost));
        } else {
            write_count(writer, "bytes", (uint64_t)ranked->cost);
            write_words(writer, "field", sample_key(ranked->field));
        }
        json_write_close(writer, '}');
    }
    json_write_close(writer, ']');
}

int summary_print_json(const struct report_summary *summary, FILE *to)
{
    struct json_writer writer;
    json_writer_start(&writer, (struct sink){write_stream, to});
    json_write_open(&writer, NULL, '{');
    write_count(&writer, "results", summary->results);
    write_count(&writer, "unjudged", summary->unjudged);
    json_write_open(&writer, "verdicts", '{');
    for (size_t i = 0; i < summary->verdict_count; i++)
        write_count(&writer, summary->verdicts[i].label.text, summary->verdicts[i].count);
    json_write_close(&writer, '}');
    write_scores(&writer, summary);
    json_write_open(&writer, "failures", '[');
    for (size_t i = 0; i < summary->failures.count; i++)
        write_kind(&writer, &summary->failures.items[i]);
    json_write_close(&writer, ']');
    write_ranking(&writer, "slowest", &summary->costs[COST_TIME]);
    write_ranking(&writer, "largest", &summary->costs[COST_MEMORY]);
    json_write(&writer, "warnings", json_texts(&summary->warnings));
    json_write_close(&writer, '}');
    json_write_newline(&writer);
    return json_writer_finish(&writer);
}
