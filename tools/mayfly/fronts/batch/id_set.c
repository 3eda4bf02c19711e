#include "mayfly/fronts/batch/id_set.h"

#include <string.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"

#define FIRST_CAPACITY 1024

struct __attribute__((packed)) id_slot {
    uint64_t hash;
    uint64_t line : 40; /* 0 in an empty slot */
};

static struct id_slot *find_slot(const struct id_set *set, uint64_t hash)
{
    for (size_t i = hash;; i++) {
        struct id_slot *slot = &set->slots[i & (set->capacity - 1)];
        if (slot->line == 0 || slot->hash == hash)
            return slot;
    }
}

static int grow(struct id_set *set)
{
    if (set->capacity == 0)
        arc4random_buf(set->key, sizeof set->key);
    struct id_set larger = *set;
    larger.capacity = 2 * set->capacity ?: FIRST_CAPACITY;
    if (!(larger.slots = calloc(larger.capacity, sizeof *larger.slots)))
        return -ENOMEM;
    for (size_t i = 0; i < set->capacity; i++)
        if (set->slots[i].line != 0)
            *find_slot(&larger, set->slots[i].hash) = set->slots[i];
    free(set->slots);
    *set = larger;
    return 0;
}

int64_t id_set_add(struct id_set *set, const char *id, uint64_t line)
{
    if (set->count >= set->capacity / 4 * 3)
        TRY(grow(set));
    uint64_t hash;
    crypto_shorthash((unsigned char *)&hash, (const unsigned char *)id, strlen(id), set->key);
    struct id_slot *slot = find_slot(set, hash);
    if (slot->line != 0)
        return slot->line;
    *slot = (struct id_slot){hash, line};
    set->count++;
    return 0;
}

void id_set_free(struct id_set *set)
{
    free(set->slots);
    *set = (struct id_set){0};
}
