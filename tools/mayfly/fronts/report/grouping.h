/* Decides which results are samples of the same task. */
#pragma once

#include "mayfly/common/setting.h"
#include "mayfly/fronts/report/sample.h"

enum group_source {
    GROUP_BY_NOTHING, /* the result lacks what it would be grouped by */
    GROUP_BY_PATH,
    GROUP_BY_TASK_ID,
    GROUP_BY_META,
    GROUP_SOURCE_COUNT,
};

/* A group is known only by a hash, so it takes the same memory however long its name is. */
struct group_key {
    enum group_source source;
    uint64_t hash;
};

/* As set_text, for "meta" or "meta.KEY". */
setter set_group_path;

/* Without a `path` the group is meta.task_id, or else all of meta. Values are equal whatever their
 * spacing, escapes and order of keys, and numbers are compared by their digits. */
int group_key_find(const struct sample *sample, const char *path, struct group_key *key,
                   struct error *error);
