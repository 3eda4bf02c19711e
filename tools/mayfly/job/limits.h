/* What a job may use. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define MAX_FILES_IN 100000
#define MAX_FILES_OUT 10000
#define MAX_FETCHED 256
#define MAX_DEPTH_OUT 64

/* In a job, 0 means that the user did not say. */
struct limits {
    uint64_t memory_bytes;
    uint64_t cpus;
    int64_t timeout_ns;
    int64_t cpu_time_ns; /* has no default */
    uint64_t disk_bytes;
    uint64_t pids;
    uint64_t output_bytes; /* for each stream */
    bool read_only;
};

/* Output that is `captured` is kept by the host, so it has a lower default. */
struct limits limits_with_defaults(const struct limits *asked, bool captured);

/* The cap on all the files that come out, whether into a folder or `captured` in the result. */
uint64_t limits_bytes_out(const struct limits *limits, bool captured);
