/* A batch's file of jobs, and the fingerprint by which a change to it is noticed. */
#pragma once

#include <sodium.h>

#include "mayfly/common/places.h"
#include "mayfly/fronts/batch/splitter.h"

/* Of the first `jobs` jobs. It is the same however they are encoded or packed. */
struct fingerprint {
    uint64_t jobs;
    uint64_t last_line;
    bool is_complete; /* the input ends there */
    char digest[2 * crypto_generichash_BYTES + 1];
    uint64_t sum; /* the jobs' own hashes, by exclusive or; 0 if it is not known */
};

/* Starts as `{.fd = -1}`. */
struct input {
    const char *name; /* for messages; borrowed */
    int fd;
    bool is_file; /* and so can be read twice, from `start` */
    off_t start;
};

/* "-" is stdin. */
int input_open(struct input *input, const char *path, struct error *error);

/* Turns a stream into a file with no name, by reading it to its end. */
int input_make_file(struct input *input, const struct places *places, struct error *error);

void input_close(struct input *input);

/* One reading of an input, from its start. */
struct pass {
    const struct input *input;
    struct splitter splitter; /* holds the job last read */
    uint64_t jobs;
    uint64_t last_line;
    bool has_ended;
    uint64_t job_hash; /* of the job last read, and its line */
    uint64_t sum;
    crypto_generichash_state hash;
};

void pass_begin(struct pass *pass, const struct input *input, int cancel_fd);

/* Returns as splitter_next does. */
int pass_next(struct pass *pass, struct error *error);

/* Of what has been read so far. */
struct fingerprint pass_fingerprint(const struct pass *pass);

void pass_end(struct pass *pass);
