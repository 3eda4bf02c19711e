/* Copies files into a sandbox. */
#pragma once

#include "mayfly/agent/link.h"
#include "mayfly/job/file_list.h"

/* Takes what would go into a sandbox. Each entry, whose mode has its type, is followed by `size`
 * bytes of data. Failures go through `result`. */
struct upload_sink {
    int (*entry)(void *context, const char *path, mode_t mode, uint64_t size);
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
    uint64_t bytes;
    size_t entries;
    uint32_t entry_flags; /* of the listed file that is being sent, for all that it holds */
};

/* A link inside a folder goes in as a link, so it never brings in what it points to on the host. */
int upload_file(struct upload *upload, const struct listed_file *file);
int upload_files(struct upload *upload, const struct file_list *files);
