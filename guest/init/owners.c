#include "guest/init/owners.h"

#include <stdio.h>
#include <sys/stat.h>

#include "guest/protocol/hosted.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

/* To change its owner, a file is copied into memory. Past this much, only folders are changed. */
#define MAX_COPIED (16 * MIB)
#define MIN_COST (4 * KIB)

static void restore(char *record, uint64_t *allowance)
{
    uid_t uid = (uid_t)strtoul(record, &record, 10);
    gid_t gid = (gid_t)strtoul(record, &record, 10);
    const char *path = record + (*record == ' ');
    struct stat status;
    if (lstat(path, &status) < 0)
        return;
    uint64_t cost = S_ISDIR(status.st_mode) ? 0 : (uint64_t)status.st_size + MIN_COST;
    if (cost <= *allowance && lchown(path, uid, gid) == 0)
        *allowance -= cost;
}

void owners_restore(void)
{
    FILE *list = fopen(HOSTED_OWNERS, "re");
    if (!list)
        return;
    AUTO_FREE char *record = NULL;
    size_t capacity = 0;
    uint64_t allowance = MAX_COPIED;
    while (getdelim(&record, &capacity, '\0', list) > 0)
        restore(record, &allowance);
    fclose(list);
    unlink(HOSTED_OWNERS);
}
