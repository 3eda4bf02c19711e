/* The line on which each id was first seen. Only a keyed 64-bit hash is kept, so an id takes about
 * 24 bytes however long it is, and nobody can choose ids that collide. */
#pragma once

#include <sodium.h>
#include <stdint.h>

/* Starts as all zeros. */
struct id_set {
    struct id_slot *slots;
    size_t capacity;
    size_t count;
    unsigned char key[crypto_shorthash_KEYBYTES];
};

/* Returns 0 for a new id, else the line that it was first added with. `line` is above 0. */
int64_t id_set_add(struct id_set *set, const char *id, uint64_t line);

void id_set_free(struct id_set *set);
