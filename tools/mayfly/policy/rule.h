/* One entry of a policy's "rules". It hits a job that meets all its conditions and its pattern. */
#pragma once

#include "mayfly/common/texts.h"
#include "mayfly/job/limits.h"
#include "mayfly/policy/pattern.h"

/* Mildest first. */
enum action {
    ACTION_NONE,
    ACTION_FLAG,
    ACTION_APPROVE,
    ACTION_DENY,
    ACTION_COUNT,
};

/* The parts of a job that a pattern can be tried on. */
enum part {
    PART_CODE, /* with the test */
    PART_COMMAND,
    PART_ENV,
    PART_STDIN,
    PART_FILES,
    PART_COUNT,
};

/* What is being asked for. */
enum operation {
    OPERATION_RUN,
    OPERATION_EXEC,
    OPERATION_CREATE,
    OPERATION_FORK,
    OPERATION_COPY_IN,
    OPERATION_PORT,
    OPERATION_COUNT,
};

/* As a policy spells them. Each ends with NULL, and ACTION_NONE is "run". */
extern const char *const action_names[], *const part_names[], *const operation_names[];

enum wanted {
    WANTED_EITHER,
    WANTED_TRUE,
    WANTED_FALSE,
};

/* "when". All zeros holds for every job. A list holds if the job has one of its items. */
struct conditions {
    enum wanted network;
    enum wanted files;
    enum wanted streamed_stdin;
    enum wanted root;
    unsigned operations; /* a bit for each */
    struct texts tenants;
    struct texts levels;
    struct texts images;
    struct texts languages;
    struct limits above;
};

struct rule {
    char *name;
    char *message; /* for whoever sent the job, or NULL */
    enum action action;
    struct pattern *pattern; /* or NULL */
    unsigned parts;          /* a bit for each, or 0 for all */
    struct conditions when;
};

void rule_free(struct rule *rule);
