/* The file that a job gives to Python. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

struct script {
    FILE *file;
    char *path;   /* absolute, but otherwise as it was given */
    char *folder; /* with links resolved */
};

/* False unless `name` is a readable file of source: Python has other ways to run the rest. */
bool script_open(struct script *script, const char *name);
