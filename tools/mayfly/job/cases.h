/* A job's cases, and the programs that may judge them. */
#pragma once

#include "mayfly/common/json_members.h"
#include "mayfly/common/texts.h"
#include "mayfly/job/file_list.h"

#define MAX_CASES 10000
#define MAX_CASE_NAME 255

/* What was not given is NULL or 0. */
struct test_case {
    char *name;
    struct bytes input;
    struct bytes expected; /* the stdout */
    struct file_list files;
    int64_t timeout_ns;
    struct bytes args_json, expected_json; /* as they were written, for a function */
    struct texts args;                     /* or else the first, as words */
    const char *answer_suffix; /* for a case from a folder, whose files are read in its turn */
};

struct cases {
    struct test_case *items;
    size_t count;
    char *folder;            /* "cases_from", as it was given */
    char *root;              /* the real path beneath which that is */
    uint64_t largest_answer; /* in that folder */
};

enum judge_protocol {
    PROTOCOL_TESTLIB,
    PROTOCOL_ICPC,
};

/* A checker or an interactor. */
struct judge_program {
    struct job *job; /* owned, or NULL if there is none */
    enum judge_protocol protocol;
};

struct job;

/* For the keys "cases", and "checker" or "interactor". */
int cases_read(struct cases *cases, const struct json_members *member, struct error *error);
int judge_program_read(void *field, json_t *value, struct error *error);

/* Once all of the job's keys have been read: lists a folder's cases, and checks what is asked. */
int cases_complete(struct job *job, struct error *error);

int64_t cases_longest_timeout_ns(const struct cases *cases);

void cases_free(struct cases *cases);
