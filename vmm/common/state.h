/* The fields of a snapshot: little-endian, unpadded, in a buffer that the caller owns.
 *
 * Running off the end sets `failed` for good. From then on nothing is written and every read gives
 * zero, so one check after the last field is enough. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct state_writer {
    uint8_t *data;
    size_t capacity;
    size_t size;
    bool failed;
};

struct state_reader {
    const uint8_t *data;
    size_t size;
    size_t offset;
    bool failed;
};

void state_put_u8(struct state_writer *writer, uint8_t value);
void state_put_u16(struct state_writer *writer, uint16_t value);
void state_put_u32(struct state_writer *writer, uint32_t value);
void state_put_u64(struct state_writer *writer, uint64_t value);
void state_put_bytes(struct state_writer *writer, const void *bytes, size_t size);

uint8_t state_get_u8(struct state_reader *reader);
uint16_t state_get_u16(struct state_reader *reader);
uint32_t state_get_u32(struct state_reader *reader);
uint64_t state_get_u64(struct state_reader *reader);
void state_get_bytes(struct state_reader *reader, void *bytes, size_t size);
