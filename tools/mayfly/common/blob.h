/* Bytes that may be too many to hold: a job's output, a file, the body of a request. A blob is a
 * range of a spool that several blobs may share, and that goes with the last of them. One thread
 * may append while others read their own shares. Failures are negative errnos. */
#pragma once

#include <sys/types.h>

#include "mayfly/common/sink.h"
#include "mayfly/common/spool.h"

/* The most that a spool with a room keeps in memory. */
#define MAX_BLOB_IN_MEMORY (64 << 10)

/* The disk that blobs may use. It must outlive them. */
struct blob_room {
    const struct places *places;
    /* Both or neither may be NULL. `take` is asked before the disk is written, and may refuse. */
    int (*take)(void *context, uint64_t bytes);
    void (*give_back)(void *context, uint64_t bytes);
    void *context;
};

/* All zeros is an empty one. */
struct blob {
    struct shared_spool *shared;
    uint64_t start;
    uint64_t size;
};

/* Nothing may have been appended to its spool through another blob since. With no `room`, the bytes
 * stay in memory. After a failure, the blob is good only for reading what it held before. */
int blob_append(struct blob *blob, const struct blob_room *room, const void *data, size_t size);

/* For a sink that appends. */
struct blob_writer {
    struct blob *blob;
    const struct blob_room *room;
};

struct sink blob_sink(struct blob_writer *borrowed);

/* The same bytes, with no copy. Both must be freed. */
struct blob blob_share(const struct blob *blob);

/* An empty blob that will go on where this one ends, so that many need only one spool. */
struct blob blob_after(const struct blob *blob);

/* Puts the first `size` bytes of `blob` in the spool of `last`, and makes both stand for that copy.
 * `last` starts empty, and must be freed too. */
int blob_pack(struct blob *blob, uint64_t size, struct blob *last, const struct blob_room *room);

/* Returns how much was read, which is less than `capacity` only at the end. */
ssize_t blob_read(const struct blob *blob, uint64_t offset, void *to, size_t capacity);

int blob_copy(const struct blob *blob, struct sink sink);

/* Fills the empty `view`, which must not outlast the blob: with a copy if the blob is in memory,
 * and else with a mapping. Nothing more may be appended to its spool. */
int blob_map(struct blob *blob, struct bytes *view);

/* If they are many in all, moves these bytes to the empty blob, and leaves mappings in their place.
 * After a failure, they are as they were.
 */
int blob_set_aside(struct blob *blob, const struct blob_room *room, struct bytes *const *items,
                   size_t count);

/* As bytes_evict, for all that is mapped from it. */
void blob_evict(const struct blob *blob);

void blob_free(struct blob *blob);
