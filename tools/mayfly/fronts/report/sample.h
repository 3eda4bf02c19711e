/* One result, as far as a report needs it. Any field but the verdict may be absent. */
#pragma once

#include <stdint.h>

#include "mayfly/fronts/report/spelled.h"
#include "mayfly/job/result.h"

enum sample_field {
    SAMPLE_LINE,
    SAMPLE_ID,
    SAMPLE_VERDICT,
    SAMPLE_EXIT_CODE,
    SAMPLE_SIGNAL,
    SAMPLE_STDOUT,
    SAMPLE_STDERR,
    SAMPLE_WALL_MS,
    SAMPLE_PEAK_MEMORY,
    SAMPLE_PEAK_RSS,
    SAMPLE_MESSAGE,
    SAMPLE_RETURN_VALUE,
    SAMPLE_CASES,
    SAMPLE_META,
    SAMPLE_FIELD_COUNT,
};

const char *sample_key(enum sample_field field);

/* Escaped, and so safe to print. */
struct verdict_label {
    char text[48];
};

/* Starts as all zeros. It owns the values of its fields, and borrows their text. */
struct sample {
    struct spelled fields[SAMPLE_FIELD_COUNT];
    enum verdict verdict; /* VERDICT_COUNT for one of a later release */
    struct verdict_label label;
};

/* -ENODATA if the text is only the beginning of a JSON object. */
int sample_parse(struct sample *sample, const char *text, size_t size, struct error *error);

/* Returns 1 with the first case that has the job's verdict, or 0 if there is none. */
int sample_find_case(const struct sample *job, struct sample *found, struct error *error);

/* False if the verdict says nothing about the job's code. */
bool sample_is_judged(const struct sample *sample);

/* 0 unless the field is a positive number. It always fits in a json_int_t. */
double sample_number(const struct sample *sample, enum sample_field field);

/* A string's content, any other value's JSON, or nothing for null. It is borrowed. */
struct bytes sample_text(const struct sample *sample, enum sample_field field);

void sample_free(struct sample *sample);

/* What a report keeps to name a job. */
struct job_mention {
    uint64_t line; /* in the batch's input, or 0 */
    char id[1025]; /* UTF-8, but not escaped */
    struct verdict_label verdict;
};

void sample_mention(const struct sample *sample, struct job_mention *mention);
