/* The resume record, OUT.resume: which input the results in OUT belong to. docs/batch.md has its
 * format. The output's lock covers it. */
#pragma once

#include "mayfly/fronts/batch/input.h"
#include "mayfly/fronts/batch/output.h"

#define RECORD_VERSION 1

/* Starts as `{.fd = -1}`. */
struct input_record {
    struct path path;
    int fd;
};

int record_read(const struct output *output, struct fingerprint *input, struct error *error);

/* Creates or updates it, and waits until it is on its disk. */
int record_open(struct input_record *record, const struct output *output,
                const struct fingerprint *input, struct error *error);

/* One write in place, which neither a kill nor a full disk can tear. */
int record_update(const struct input_record *record, const struct fingerprint *input,
                  struct error *error);

void record_close(struct input_record *record);
