#include "vmm/core/snapshot.h"

#include <string.h>
#include <zlib.h>

#include "vmm/api/monitor.h"
#include "vmm/base/cleanup.h"
#include "vmm/common/file.h"
#include "vmm/common/options.h"

#define CHECKSUM_OFFSET (SNAPSHOT_HEADER_SIZE - 4)

static const uint8_t magic[8] = {'M', 'A', 'Y', 'F', 'L', 'Y', 'V', 'M'};

static uint32_t checksum(const uint8_t *data, size_t size)
{
    return (uint32_t)crc32_z(0, data, size);
}

static void put_fields(const struct snapshot *snapshot, struct state_writer *writer)
{
    state_put_u32(writer, snapshot->architecture);
    state_put_u32(writer, snapshot->layout_version);
    state_put_u32(writer, snapshot->cpus);
    state_put_u64(writer, snapshot->memory_bytes);
    state_put_u64(writer, snapshot->file_size);
    state_put_u32(writer, snapshot->state_size);
    state_put_u32(writer, snapshot->state_checksum);
    state_put_u64(writer, snapshot->disk.offset);
    state_put_u64(writer, snapshot->disk.size);
    state_put_u32(writer, snapshot->extents.count);
    for (uint32_t i = 0; i < snapshot->extents.count; i++) {
        state_put_u64(writer, snapshot->extents.each[i].start);
        state_put_u64(writer, snapshot->extents.each[i].size);
        state_put_u64(writer, snapshot->extents.each[i].file_offset);
    }
}

static void get_fields(struct snapshot *snapshot, struct state_reader *reader)
{
    snapshot->architecture = state_get_u32(reader);
    snapshot->layout_version = state_get_u32(reader);
    snapshot->cpus = state_get_u32(reader);
    snapshot->memory_bytes = state_get_u64(reader);
    snapshot->file_size = state_get_u64(reader);
    snapshot->state_size = state_get_u32(reader);
    snapshot->state_checksum = state_get_u32(reader);
    snapshot->disk.offset = state_get_u64(reader);
    snapshot->disk.size = state_get_u64(reader);
    snapshot->extents.count = state_get_u32(reader);
    for (uint32_t i = 0; i < MIN(snapshot->extents.count, RAM_MAX_EXTENTS); i++) {
        snapshot->extents.each[i].start = state_get_u64(reader);
        snapshot->extents.each[i].size = state_get_u64(reader);
        snapshot->extents.each[i].file_offset = state_get_u64(reader);
    }
}

static bool lies_within(uint64_t start, uint64_t size, uint64_t limit)
{
    return start <= limit && size <= limit - start;
}

static bool extents_are_sound(const struct snapshot *snapshot)
{
    if (snapshot->extents.count > RAM_MAX_EXTENTS)
        return false;
    uint64_t end = 0;
    for (uint32_t i = 0; i < snapshot->extents.count; i++) {
        const struct ram_extent *extent = &snapshot->extents.each[i];
        if ((extent->start | extent->size | extent->file_offset) % MEMORY_PAGE_SIZE ||
            extent->size == 0 || extent->start < end ||
            !lies_within(extent->start, extent->size, snapshot->memory_bytes) ||
            !lies_within(extent->file_offset, extent->size, snapshot->file_size))
            return false;
        end = extent->start + extent->size;
    }
    return true;
}

static bool fields_are_sound(const struct snapshot *snapshot)
{
    return snapshot->cpus >= 1 && snapshot->cpus <= MONITOR_MAX_CPUS &&
           snapshot->memory_bytes >= MIN_MEMORY && snapshot->memory_bytes <= MAX_MEMORY &&
           snapshot->memory_bytes % MIB == 0 && snapshot->state_size > 0 &&
           snapshot->state_size <= SNAPSHOT_MAX_STATE_SIZE(snapshot->cpus) &&
           lies_within(SNAPSHOT_HEADER_SIZE, snapshot->state_size, snapshot->file_size) &&
           lies_within(snapshot->disk.offset, snapshot->disk.size, snapshot->file_size) &&
           extents_are_sound(snapshot);
}

bool snapshot_is_one(int fd)
{
    uint8_t start[sizeof magic];
    return file_read_at(fd, start, sizeof start, 0) == 0 && memcmp(start, magic, sizeof magic) == 0;
}

int snapshot_read_header(struct snapshot *snapshot, int fd, struct error *error)
{
    uint8_t header[SNAPSHOT_HEADER_SIZE] = {0};
    int status = file_read_at(fd, header, sizeof header, 0);
    if (status < 0 && status != -ENODATA)
        return fail_errno(error, "cannot read it");
    if (memcmp(header, magic, sizeof magic) != 0)
        return fail(error, EBADMSG, "it is not a snapshot, or was never finished");
    if (status < 0)
        return fail(error, EBADMSG, "it is cut short");

    struct state_reader reader = {.data = header, .size = sizeof header, .offset = sizeof magic};
    uint32_t version = state_get_u32(&reader);
    if (version != SNAPSHOT_VERSION)
        return fail(error, EBADMSG, "its format is version %u, and this monitor reads version %u",
                    version, SNAPSHOT_VERSION);
    get_fields(snapshot, &reader);
    reader.offset = CHECKSUM_OFFSET;
    if (state_get_u32(&reader) != checksum(header, CHECKSUM_OFFSET) || !fields_are_sound(snapshot))
        return fail(error, EBADMSG, "its header is damaged");

    int64_t size = file_size(fd);
    if (size < 0)
        return fail_errno(error, "cannot read it");
    if ((uint64_t)size < snapshot->file_size)
        return fail(error, EBADMSG, "it is cut short");
    return 0;
}

int snapshot_read_state(const struct snapshot *snapshot, int fd, uint8_t **state,
                        struct error *error)
{
    if (snapshot->architecture != LAYOUT_ELF_MACHINE)
        return fail(error, EBADMSG,
                    "it was made on another architecture, and this host is " LAYOUT_NAME);
    if (snapshot->layout_version != LAYOUT_VERSION)
        return fail(error, EBADMSG, "its machine has layout %u, and this monitor's has layout %u",
                    snapshot->layout_version, LAYOUT_VERSION);
    AUTO_FREE uint8_t *bytes = malloc(snapshot->state_size);
    if (!bytes || file_read_at(fd, bytes, snapshot->state_size, SNAPSHOT_HEADER_SIZE) < 0)
        return fail_errno(error, "cannot read it");
    if (checksum(bytes, snapshot->state_size) != snapshot->state_checksum)
        return fail(error, EBADMSG, "its state is damaged");
    *state = TAKE(bytes);
    return 0;
}

int snapshot_finish(struct snapshot *snapshot, int fd, const struct state_writer *state,
                    struct error *error)
{
    snapshot->architecture = LAYOUT_ELF_MACHINE;
    snapshot->layout_version = LAYOUT_VERSION;
    snapshot->state_size = (uint32_t)state->size;
    snapshot->state_checksum = checksum(state->data, state->size);

    uint8_t header[SNAPSHOT_HEADER_SIZE] = {0};
    struct state_writer writer = {.data = header, .capacity = sizeof header};
    state_put_bytes(&writer, magic, sizeof magic);
    state_put_u32(&writer, SNAPSHOT_VERSION);
    put_fields(snapshot, &writer);
    writer.size = CHECKSUM_OFFSET;
    state_put_u32(&writer, checksum(header, CHECKSUM_OFFSET));

    if (ftruncate(fd, (off_t)snapshot->file_size) < 0 ||
        file_write_at(fd, state->data, state->size, SNAPSHOT_HEADER_SIZE) < 0 ||
        file_write_at(fd, header, sizeof header, 0) < 0)
        return fail_errno(error, "cannot write the machine's state");
    return 0;
}
