/* What is remembered of a detached process: its description, its end, and the tail of its output.
 * It is a file in memory that the supervisor writes, and that outlives it in the registry. */
#pragma once

#include <sys/types.h>

#include "guest/init/command.h"
#include "guest/protocol/channel.h"
#include "guest/protocol/lasting.h"

struct process_log {
    struct frame_process process;
    size_t text_size;
    char text[PROCESS_MAX_TEXT];
    uint8_t tails[2][PROCESS_TAIL_BYTES]; /* rings, by the offset in the stream */
};

/* Returns the file of a new log. */
int process_log_create(struct process_log **log, const struct job_command *command);
int process_log_map(struct process_log **log, int file);
void process_log_unmap(struct process_log **log);

/* Below, `index` is 0 for stdout and 1 for stderr. This reads up to `max` bytes more from `fd`, and
 * returns as read() does. */
ssize_t process_log_fill(struct process_log *log, int index, int fd, size_t max);

/* The offset of the oldest byte that is kept. */
uint64_t process_log_start(const struct process_log *log, int index);

/* Queues a frame of up to `max` bytes from `*offset`, which must be kept, and moves that on. */
int process_log_queue_output(const struct process_log *log, int index, uint64_t *offset, size_t max,
                             struct channel *channel);

/* Queues its PROCESS frame. */
int process_log_queue_description(const struct process_log *log, struct channel *channel);
