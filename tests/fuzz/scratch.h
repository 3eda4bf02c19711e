/* A folder for a target that needs real files. It is in memory, since the code under test syncs. */
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "mayfly/common/files.h"
#include "mayfly/common/places.h"
#include "tests/fuzz/target.h"

static inline void scratch_make(struct path *folder)
{
    *folder = (struct path){"/dev/shm/mayfly-fuzz-XXXXXX"};
    REQUIRE(mkdtemp(folder->text));
}

static inline void scratch_remove(struct path *folder)
{
    REQUIRE(remove_all(AT_FDCWD, folder->text) == 0);
}

static inline struct path path_in(const struct path *folder, const char *name)
{
    struct path path;
    struct error unused;
    REQUIRE(path_format(&path, &unused, "%s/%s", folder->text, name) == 0);
    return path;
}
