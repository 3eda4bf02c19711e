/* Carries the serial port's output to a descriptor. A vCPU only ever adds to a buffer, which the
 * loop empties at a bounded rate. What does not fit is dropped. */
#pragma once

#include <pthread.h>

#include "vmm/base/units.h"
#include "vmm/common/loop.h"

#define CONSOLE_BUFFER_SIZE (64 * KIB)
#define CONSOLE_BURST (256 * KIB)
#define CONSOLE_BYTES_PER_SECOND (64 * KIB)
#define CONSOLE_TOTAL_LIMIT (16 * MIB)

struct console {
    struct loop *loop;
    int fd;
    int wake_fd;
    struct loop_watch woken;
    struct loop_timer next_flush;
    uint64_t allowance;
    int64_t allowance_time_ns;

    pthread_mutex_t lock; /* guards what follows */
    bool flush_is_due;
    uint64_t added;
    uint64_t removed;
    uint8_t buffer[CONSOLE_BUFFER_SIZE];
};

/* `console` starts as zero. `fd` stays the caller's, and -1 discards everything. */
int console_open(struct console *console, int fd, struct loop *loop, struct error *error);
void console_close(struct console *console);

/* For any thread. */
void console_put(struct console *console, uint8_t byte);

/* Writes all that the descriptor takes without waiting, whatever the rate. */
void console_flush(struct console *console);
