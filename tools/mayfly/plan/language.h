/* The languages that source code can be run as: a built-in table, and the user's languages.json. */
#pragma once

#include <jansson.h>

#include "mayfly/job/job.h"

#define LANGUAGE_MAX_WORDS 24

/* Words of a command that stand for something else. */
#define WORD_SOURCE "{source}"
#define WORD_PROGRAM "{program}" /* the file or folder that the compiler makes */
#define WORD_COMPILE_ARGS "{compile_args}"
#define WORD_PUBLIC_CLASS \
    "{public_class}"                   /* of Java source, which javac wants its file named after */
#define WORD_MAIN_CLASS "{main_class}" /* with its package */
/* Within the lines around a test: a path to create at its end, or else the hook of a harness. */
#define WORD_MARK "{mark}"

/* The variable from which a language's commands may learn their memory limit, in bytes. */
#define MEMORY_VARIABLE "MAYFLY_MEMORY"

enum harness_kind {
    HARNESS_NONE,
    HARNESS_PYTHON,
    HARNESS_PYTEST,
    HARNESS_JAVASCRIPT,
};

/* Lists end with NULL. */
struct language {
    const char *name;
    const char *aliases[LANGUAGE_MAX_WORDS];    /* which include its interpreters' names */
    const char *extensions[LANGUAGE_MAX_WORDS]; /* the first goes to code that has no file name */
    const char *image;
    const char *stem;    /* of the file for code that has no name, if not "main" */
    const char *program; /* what an image must have, if not the first word of the commands */
    const char *compile[LANGUAGE_MAX_WORDS]; /* empty if it is not compiled */
    const char *run[LANGUAGE_MAX_WORDS];     /* the job's arguments follow */
    bool unix_lines;                         /* it cannot read CRLF, so that becomes LF */
    bool needs_plain_name; /* it passes over a hidden file, or one with another extension */
    bool names_classes;    /* its commands have the words for Java's */
    const struct language *as_module; /* takes over JavaScript that only a module may hold */
    const struct language *in_fusion; /* takes over for a job that is run `as_fusion` */
    bool needs_memory_variable;
    /* Where a crash exits with 1 or 2: how a line of stderr begins, or else the code itself. */
    const char *crash_signs[3];
    int crash_code;
    enum harness_kind harness;
    /* Lines for a job's test, or NULL. The second depends on the first, so that code which swallows
     * what follows it, with an open comment say, cannot pass. */
    const char *before_test;
    const char *after_test;
    json_t *owner; /* holds the texts of one of the user's */
};

/* By --lang, else by the file's extension, else by the #! line of `code`. */
int language_choose(struct language *language, const struct job *job, const char *code,
                    struct error *error);

/* A languages.json that cannot be read is left for language_choose to report. */
bool language_is_known(const char *name, struct error *why_not);

void language_free(struct language *language);
