#include "mayfly/common/blob.h"

#include <stdatomic.h>
#include <sys/mman.h>

#include "mayfly/common/lock.h"
#include "vmm/base/units.h"

#define PIECE_BYTES (64 << 10)
#define ROOM_STEP_BYTES MIB
#define MIN_SET_ASIDE_BYTES (256 * KIB)

struct shared_spool {
    atomic_uint users;
    pthread_mutex_t lock;
    struct spool spool;
    const struct blob_room *room;
    uint64_t room_taken;
    struct mapping mapping;
};

static int open_spool(struct blob *blob, const struct blob_room *room)
{
    if (!(blob->shared = malloc(sizeof *blob->shared)))
        return -ENOMEM;
    *blob->shared = (struct shared_spool){
        .users = 1,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .spool = {.places = room ? room->places : NULL,
                  .max_in_memory = room ? MAX_BLOB_IN_MEMORY : SIZE_MAX},
        .room = room,
    };
    return 0;
}

static int take_room(struct shared_spool *shared, uint64_t size)
{
    const struct blob_room *room = shared->room;
    if (!room || !room->take || size <= MAX(shared->room_taken, MAX_BLOB_IN_MEMORY))
        return 0;
    uint64_t more = roundup(size, ROOM_STEP_BYTES) - shared->room_taken;
    TRY(room->take(room->context, more));
    shared->room_taken += more;
    return 0;
}

int blob_append(struct blob *blob, const struct blob_room *room, const void *data, size_t size)
{
    if (size == 0)
        return 0;
    if (!blob->shared)
        TRY(open_spool(blob, room));
    struct shared_spool *shared = blob->shared;
    TRY(take_room(shared, shared->spool.size + size));
    LOCKED(&shared->lock);
    if (blob->size == 0)
        blob->start = shared->spool.size;
    TRY(spool_append(&shared->spool, data, size));
    blob->size += size;
    return 0;
}

static int write_blob(void *context, const void *data, size_t size)
{
    struct blob_writer *writer = context;
    return blob_append(writer->blob, writer->room, data, size);
}

struct sink blob_sink(struct blob_writer *borrowed)
{
    return (struct sink){write_blob, borrowed};
}

struct blob blob_share(const struct blob *blob)
{
    if (blob->shared)
        blob->shared->users++;
    return *blob;
}

struct blob blob_after(const struct blob *blob)
{
    return (struct blob){.shared = blob_share(blob).shared};
}

int blob_pack(struct blob *blob, uint64_t size, struct blob *last, const struct blob_room *room)
{
    struct blob kept = *blob;
    kept.size = size;
    last->size = 0;
    TRY(blob_copy(&kept, blob_sink(&(struct blob_writer){last, room})));
    blob_free(blob);
    *blob = blob_share(last);
    return 0;
}

ssize_t blob_read(const struct blob *blob, uint64_t offset, void *to, size_t capacity)
{
    if (offset >= blob->size)
        return 0;
    size_t size = MIN(capacity, blob->size - offset);
    LOCKED(&blob->shared->lock);
    return spool_read(&blob->shared->spool, blob->start + offset, to, size) ?: (ssize_t)size;
}

int blob_copy(const struct blob *blob, struct sink sink)
{
    char piece[PIECE_BYTES];
    for (uint64_t offset = 0; offset < blob->size; offset += sizeof piece) {
        ssize_t size = blob_read(blob, offset, piece, sizeof piece);
        TRY(size);
        TRY(sink_write(sink, piece, (size_t)size));
    }
    return 0;
}

int blob_map(struct blob *blob, struct bytes *view)
{
    struct shared_spool *shared = blob->shared;
    if (!shared || !shared->spool.has_file)
        return bytes_append(view, "", 0) ?: blob_copy(blob, sink_to_bytes(view));
    TRY(spool_append(&shared->spool, "", 1));
    char *start = mmap(NULL, shared->spool.size, PROT_READ, MAP_SHARED, shared->spool.fd, 0);
    if (start == MAP_FAILED)
        return -errno;
    shared->mapping = (struct mapping){start, shared->spool.size};
    *view = (struct bytes){start + blob->start, blob->size, 0, &shared->mapping};
    return 0;
}

int blob_set_aside(struct blob *blob, const struct blob_room *room, struct bytes *const *items,
                   size_t count)
{
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += items[i]->size;
    if (!room || total < MIN_SET_ASIDE_BYTES)
        return 0;
    CLEANUP(blob_free) struct blob draft = {0};
    for (size_t i = 0; i < count; i++)
        if (items[i]->size > 0)
            TRY(blob_append(&draft, room, items[i]->data, items[i]->size + 1));
    struct bytes all = {0};
    TRY(blob_map(&draft, &all));
    *blob = blob_share(&draft);
    for (size_t i = 0, at = 0; i < count; i++) {
        size_t size = items[i]->size;
        if (size == 0)
            continue;
        bytes_free(items[i]);
        *items[i] = (struct bytes){all.data + at, size, 0, all.mapping};
        at += size + 1;
    }
    return 0;
}

void blob_evict(const struct blob *blob)
{
    if (blob->shared && blob->shared->mapping.start)
        bytes_evict(&(struct bytes){.mapping = &blob->shared->mapping});
}

void blob_free(struct blob *blob)
{
    struct shared_spool *shared = blob->shared;
    *blob = (struct blob){0};
    if (!shared || --shared->users > 0)
        return;
    if (shared->mapping.start)
        munmap(shared->mapping.start, shared->mapping.size);
    spool_clear(&shared->spool);
    if (shared->room_taken > 0)
        shared->room->give_back(shared->room->context, shared->room_taken);
    free(shared);
}
