#include "guest/init/inventory.h"

#include <time.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

/* Two changes closer together than this may leave the same time on a file. */
#define TICK_NS (12 * NS_PER_MS)

static int64_t changed_ns(const struct stat *status)
{
    return timespec_to_ns(status->st_ctim);
}

/* FNV-1a. A job that forges a collision only hides a file of its own. */
static uint64_t mix(uint64_t hash, uint64_t value, unsigned bytes)
{
    for (; bytes-- > 0; value >>= 8)
        hash = (hash ^ (value & UINT8_MAX)) * 0x100000001b3;
    return hash;
}

/* A folder is the same whatever it holds. */
static uint64_t mark_of(const char *path, size_t length, const struct stat *status)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < length; i++)
        hash = mix(hash, (uint8_t)path[i], 1);
    int64_t facts[] = {(int64_t)status->st_ino, status->st_size, changed_ns(status),
                       status->st_mtim.tv_sec, status->st_mtim.tv_nsec};
    for (size_t i = 0; !S_ISDIR(status->st_mode) && i < ARRAY_LENGTH(facts); i++)
        hash = mix(hash, (uint64_t)facts[i], sizeof facts[i]);
    return hash;
}

static int compare(const void *first, const void *second)
{
    uint64_t a = *(const uint64_t *)first, b = *(const uint64_t *)second;
    return (a > b) - (a < b);
}

int inventory_add(struct inventory *inventory, const char *path, size_t length,
                  const struct stat *status)
{
    if (inventory->count == inventory->capacity) {
        size_t capacity = MAX(64, 2 * inventory->capacity);
        uint64_t *grown = reallocarray(inventory->marks, capacity, sizeof *grown);
        if (!grown)
            return -ENOMEM;
        inventory->marks = grown;
        inventory->capacity = capacity;
    }
    inventory->marks[inventory->count++] = mark_of(path, length, status);
    inventory->last_change_ns = MAX(inventory->last_change_ns, changed_ns(status));
    return 0;
}

void inventory_seal(struct inventory *inventory)
{
    if (inventory->count == 0)
        return;
    qsort(inventory->marks, inventory->count, sizeof *inventory->marks, compare);
    int64_t left_ns = inventory->last_change_ns + TICK_NS - realtime_ns();
    if (left_ns > 0)
        nanosleep(&(struct timespec){.tv_nsec = MIN(left_ns, TICK_NS)}, NULL);
}

bool inventory_has(const struct inventory *inventory, const char *path, size_t length,
                   const struct stat *status)
{
    uint64_t mark = mark_of(path, length, status);
    return inventory->count > 0 &&
           bsearch(&mark, inventory->marks, inventory->count, sizeof mark, compare);
}

void inventory_free(struct inventory *inventory)
{
    free(inventory->marks);
    *inventory = (struct inventory){0};
}
