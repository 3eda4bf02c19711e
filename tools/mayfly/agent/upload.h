/* Copies files into a sandbox. */
#pragma once

#include "mayfly/agent/link.h"
#include "mayfly/job/file_list.h"

struct upload_entry {
    const char *path;
    mode_t mode; /* with its type, and any enum entry_flag */
    uint64_t size;
    bool has_time;
    int64_t modified_ns;
};

/* Takes what would go into a sandbox. Each entry is followed by `size` bytes of data. Failures go
 * through `result`. */
struct upload_sink {
    int (*entry)(void *context, const struct upload_entry *entry);
    int (*data)(void *context, const void *data, size_t size);
    void *context;
    struct result *result;
};

/* Counts what has been sent against the caps. Starts with only `max_bytes` set, and one of `link`
 * and `sink`. */
struct upload {
    struct link *link;
    const struct upload_sink *sink;
    uint64_t max_bytes;
    bool as_user; /* may be set too: see ENTRY_AS_USER */
    uint64_t bytes;
    size_t entries;
    uint32_t entry_flags; /* of the listed file that is being sent, for all that it holds */
};

/* A user's files. They write over those that are there, which keep their owners and modes. A link
 * inside a folder goes in as a link, so it never brings in what it points to on the host. */
int upload_files(struct upload *upload, const struct file_list *files);

/* One of Mayfly's own, such as a job's code. It replaces whatever is there. */
int upload_own_file(struct upload *upload, const struct listed_file *file);

/* Makes a regular file of the bytes, which the next task has as its stdin. */
int upload_input(struct link *link, const struct bytes *input);
