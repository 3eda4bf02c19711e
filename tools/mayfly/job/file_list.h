/* Files on their way into a sandbox, or out of it. All zeros is an empty list. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "mayfly/common/blob.h"

struct listed_file {
    char *path;      /* absolute going in, and relative to /job/out coming out */
    char *host_path; /* a file or folder to copy in, or NULL to use `content` */
    struct bytes content;
    struct blob captured; /* in place of `content`, for a file that came out of a sandbox */
    mode_t mode; /* of `content`. Going in, S_IFDIR makes it a folder and S_IFLNK a link's target */
    bool has_time; /* or else `content` is as new as its copy */
    int64_t modified_ns;
    bool is_default; /* it is an --in of the job's batch or server */
};

struct file_list {
    struct listed_file *items;
    size_t count;
};

/* Adds an empty file, or returns NULL. The pointer lasts until the next is added. */
struct listed_file *file_list_add(struct file_list *list, const char *path);

/* Adds an --in of a batch or server. */
int file_list_add_default(struct file_list *list, const struct listed_file *file);

void file_list_drop_last(struct file_list *list);
void file_list_free(struct file_list *list);
