#include "guest/init/command.h"

#include <string.h>

#include "guest/protocol/frames.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"

static int copy_text(char **copy, const void *text, size_t size)
{
    if (memchr(text, '\0', size))
        return -EINVAL;
    *copy = strndup(text, size);
    return *copy ? 0 : -ENOMEM;
}

int text_list_add(struct text_list *list, const void *text, size_t size)
{
    if (list->count + 1 >= list->capacity) {
        size_t capacity = MAX(16, 2 * list->capacity);
        char **items = reallocarray(list->items, capacity, sizeof *items);
        if (!items)
            return -ENOMEM;
        items[list->count] = NULL;
        list->items = items;
        list->capacity = capacity;
    }
    TRY(copy_text(&list->items[list->count], text, size));
    list->items[++list->count] = NULL;
    return 0;
}

static void text_list_free(struct text_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
}

int command_set_workdir(struct job_command *command, const void *path, size_t size)
{
    if (size == 0 || *(const char *)path != '/')
        return -EINVAL;
    free(TAKE(command->workdir));
    return copy_text(&command->workdir, path, size);
}

const char *command_variable(const struct job_command *command, const char *name)
{
    size_t length = strlen(name);
    for (size_t i = 0; i < command->environment.count; i++) {
        const char *entry = command->environment.items[i];
        if (strncmp(entry, name, length) == 0 && entry[length] == '=')
            return entry + length + 1;
    }
    return NULL;
}

static int default_variable(struct job_command *command, const char *name, const char *value)
{
    if (command_variable(command, name))
        return 0;
    char entry[PATH_MAX];
    char *end = stpcpy(stpcpy(entry, name), "=");
    end = mempcpy(end, value, strnlen(value, sizeof entry - (size_t)(end - entry)));
    return text_list_add(&command->environment, entry, (size_t)(end - entry));
}

int command_complete(struct job_command *command, const char *home)
{
    if (!command->workdir)
        TRY(command_set_workdir(command, JOB_FOLDER, strlen(JOB_FOLDER)));
    TRY(default_variable(command, "HOME", home));
    return default_variable(command, "HOSTNAME", HOST_NAME);
}

void command_clear(struct job_command *command)
{
    text_list_free(&command->arguments);
    text_list_free(&command->environment);
    text_list_free(&command->temporary_files);
    free(command->workdir);
    *command = (struct job_command){0};
}
