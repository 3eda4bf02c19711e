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
#define WORD_MARK "{mark}" /* within the lines around a test: a path to create at its end */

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
    /* Lines for a job's test, or NULL. Only the first knows the mark, so code that swallows what
     * follows it, with an open comment say, cannot pass. */
    const char *before_test;
    const char *after_test;
    json_t *owner; /* holds the texts of one of the user's */
};

/* By --lang, else by the file's extension, else by the #! line of `code`. */
int language_choose(struct language *language, const struct job *job, const char *code,
                    struct error *error);

void language_free(struct language *language);
