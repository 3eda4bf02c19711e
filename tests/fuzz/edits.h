/* A fuzzer's input as edits to a valid file, so that most inputs get past the first checks. */
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include "tests/fuzz/target.h"
#include "vmm/common/file.h"

/* Each three bytes of input are a place and its new value. */
static inline void apply_edits(uint8_t *data, size_t size, const uint8_t *input, size_t input_size)
{
    for (; input_size >= 3; input += 3, input_size -= 3)
        data[(size_t)(input[0] | input[1] << 8) % size] = input[2];
}

static inline int file_holding(const void *data, size_t size)
{
    int fd = memfd_create("fuzz", MFD_CLOEXEC);
    REQUIRE(fd >= 0 && file_write_at(fd, data, size, 0) == 0);
    return fd;
}
