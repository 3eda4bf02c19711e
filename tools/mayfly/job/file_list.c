#include "mayfly/job/file_list.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct listed_file *file_list_add(struct file_list *list, const char *path)
{
    struct listed_file *items = reallocarray(list->items, list->count + 1, sizeof *items);
    if (!items)
        return NULL;
    list->items = items;
    items[list->count] = (struct listed_file){.path = strdup(path), .mode = 0644};
    return items[list->count].path ? &items[list->count++] : NULL;
}

int file_list_add_default(struct file_list *list, const struct listed_file *file)
{
    struct listed_file *added = file_list_add(list, file->path);
    if (!added || (file->host_path && !(added->host_path = strdup(file->host_path))))
        return -ENOMEM;
    added->is_default = true;
    return 0;
}

void file_list_drop_last(struct file_list *list)
{
    struct listed_file *last = &list->items[--list->count];
    free(last->path);
    free(last->host_path);
    bytes_free(&last->content);
    blob_free(&last->captured);
}

void file_list_free(struct file_list *list)
{
    while (list->count > 0)
        file_list_drop_last(list);
    free(list->items);
    *list = (struct file_list){0};
}
