/* Turns a fuzzer's input into decisions. Past its end, every choice is the first. */
#pragma once

#include <stdbool.h>

#include "vmm/common/state.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A number below `count`. */
static inline uint32_t choose(struct state_reader *input, uint32_t count)
{
    if (count <= 1 << 8)
        return state_get_u8(input) % count;
    return (count <= 1 << 16 ? state_get_u16(input) : state_get_u32(input)) % count;
}

static inline bool one_in(struct state_reader *input, uint32_t count)
{
    return choose(input, count) == count - 1;
}

/* Nearly always `valid`, so that inputs get deep. Otherwise a near miss, or anything. */
static inline uint64_t mostly(struct state_reader *input, uint64_t valid)
{
    switch (choose(input, 256)) {
    case 201:
        return valid + choose(input, 9) - 4;
    case 202:
        return valid ^ 1ULL << choose(input, 64);
    case 203:
        return state_get_u64(input);
    default:
        return valid;
    }
}
