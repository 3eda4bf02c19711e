/* A job's source code as a file in the sandbox, and the commands that compile and run it. */
#pragma once

#include "mayfly/plan/language.h"
#include "mayfly/plan/syntax.h"

/* Starts as all zeros, which is also the source of a job that is a command. */
struct source {
    struct language language;
    struct listed_file file;
    struct blob set_aside; /* what the file's content is mapped from, if it is */
    char *program; /* the absolute path of what the compiler makes, or NULL if there is none */
    struct java_classes *classes; /* owned; NULL unless the language names them */
    struct listed_file harness;   /* as in harness.h, if it has a path */
    char mark[32]; /* the file that the job's test or function leaves at its end, or empty */
};

int source_prepare(struct source *source, const struct job *job, struct error *error);

/* Adds `words`, a command of the language's, as it is to be run in `workdir`. */
int source_add_command(struct texts *argv, const char *const *words, const struct source *source,
                       const struct job *job, const char *workdir);

void source_free(struct source *source);
