/* A private copy of a job's input files, so that what was filtered or approved is what runs. */
#pragma once

#include "mayfly/common/places.h"
#include "mayfly/job/result.h"

/* Starts as all zeros. */
struct pinned {
    struct file_list files; /* each file, folder and link on its own, with no `host_path` */
    size_t capacity;
    struct bytes small; /* all their contents, unless those are mapped */
    void *mapping;
    size_t size;
};

/* Fails through `result`, as copying them into a disk of `max_bytes` would. */
int pinned_take(struct pinned *pinned, const struct file_list *inputs, uint64_t max_bytes,
                const struct places *places, int cancel_fd, struct result *result);

void pinned_free(struct pinned *pinned);
