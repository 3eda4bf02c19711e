/* A process as the host describes it. Starts as `{0}`. */
#pragma once

#include <stddef.h>

/* `items` ends with NULL, as exec wants it, once there is one. */
struct text_list {
    char **items;
    size_t count;
    size_t capacity;
};

struct job_command {
    struct text_list arguments;
    struct text_list environment;
    struct text_list temporary_files;
    char *workdir;
};

/* Adds a copy of `size` bytes. -EINVAL if there is a NUL among them. */
int text_list_add(struct text_list *list, const void *text, size_t size);

int command_set_workdir(struct job_command *command, const void *path, size_t size);

/* The value of a variable, or NULL. */
const char *command_variable(const struct job_command *command, const char *name);

/* Fills in what the host left out: the working folder and HOME. */
int command_complete(struct job_command *command, const char *home);

/* Leaves the command empty, and fit for use. */
void command_clear(struct job_command *command);
