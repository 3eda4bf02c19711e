#include "vmm/common/state.h"

#include <endian.h>
#include <string.h>

void state_put_bytes(struct state_writer *writer, const void *bytes, size_t size)
{
    writer->failed |= size > writer->capacity - writer->size;
    if (writer->failed || size == 0)
        return;
    memcpy(writer->data + writer->size, bytes, size);
    writer->size += size;
}

void state_get_bytes(struct state_reader *reader, void *bytes, size_t size)
{
    if (size == 0)
        return;
    reader->failed |= size > reader->size - reader->offset;
    if (reader->failed) {
        memset(bytes, 0, size);
        return;
    }
    memcpy(bytes, reader->data + reader->offset, size);
    reader->offset += size;
}

static void put_integer(struct state_writer *writer, uint64_t value, size_t size)
{
    uint64_t little = htole64(value);
    state_put_bytes(writer, &little, size);
}

static uint64_t get_integer(struct state_reader *reader, size_t size)
{
    uint64_t little = 0;
    state_get_bytes(reader, &little, size);
    return le64toh(little);
}

void state_put_u8(struct state_writer *writer, uint8_t value)
{
    put_integer(writer, value, sizeof value);
}

void state_put_u16(struct state_writer *writer, uint16_t value)
{
    put_integer(writer, value, sizeof value);
}

void state_put_u32(struct state_writer *writer, uint32_t value)
{
    put_integer(writer, value, sizeof value);
}

void state_put_u64(struct state_writer *writer, uint64_t value)
{
    put_integer(writer, value, sizeof value);
}

uint8_t state_get_u8(struct state_reader *reader)
{
    return (uint8_t)get_integer(reader, sizeof(uint8_t));
}

uint16_t state_get_u16(struct state_reader *reader)
{
    return (uint16_t)get_integer(reader, sizeof(uint16_t));
}

uint32_t state_get_u32(struct state_reader *reader)
{
    return (uint32_t)get_integer(reader, sizeof(uint32_t));
}

uint64_t state_get_u64(struct state_reader *reader)
{
    return get_integer(reader, sizeof(uint64_t));
}
