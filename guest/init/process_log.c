#include "guest/init/process_log.h"

#include <string.h>
#include <sys/mman.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"

int process_log_map(struct process_log **log, int file)
{
    void *mapped = mmap(NULL, sizeof **log, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (mapped == MAP_FAILED)
        return -ENOMEM;
    *log = mapped;
    return 0;
}

void process_log_unmap(struct process_log **log)
{
    if (*log)
        munmap(TAKE(*log), sizeof **log);
}

static void add_text(struct process_log *log, const char *text)
{
    if (log->text_size == sizeof log->text)
        return;
    size_t length = strnlen(text, sizeof log->text - log->text_size - 1);
    memcpy(log->text + log->text_size, text, length);
    log->text_size += length + 1;
}

int process_log_create(struct process_log **log, const struct job_command *command)
{
    AUTO_CLOSE int file = memfd_create("mayfly-process", MFD_CLOEXEC);
    if (file < 0 || ftruncate(file, sizeof **log) < 0)
        return -ENOMEM;
    TRY(process_log_map(log, file));
    add_text(*log, command->workdir);
    for (size_t i = 0; i < command->arguments.count; i++)
        add_text(*log, command->arguments.items[i]);
    return take_fd(&file);
}

ssize_t process_log_fill(struct process_log *log, int index, int fd, size_t max)
{
    size_t at = log->process.written[index] % PROCESS_TAIL_BYTES;
    ssize_t size = read(fd, log->tails[index] + at, MIN(max, PROCESS_TAIL_BYTES - at));
    log->process.written[index] += (uint64_t)MAX(size, 0);
    return size;
}

uint64_t process_log_start(const struct process_log *log, int index)
{
    uint64_t written = log->process.written[index];
    return written - MIN(written, PROCESS_TAIL_BYTES);
}

int process_log_queue_output(const struct process_log *log, int index, uint64_t *offset, size_t max,
                             struct channel *channel)
{
    size_t at = *offset % PROCESS_TAIL_BYTES, size = MIN(max, PROCESS_TAIL_BYTES - at);
    *offset += size;
    return channel_queue(channel, index ? FRAME_STDERR : FRAME_STDOUT, log->tails[index] + at,
                         size);
}

int process_log_queue_description(const struct process_log *log, struct channel *channel)
{
    /* The flags are read first, since the supervisor writes the exit before them. */
    uint32_t flags = __atomic_load_n(&log->process.flags, __ATOMIC_ACQUIRE);
    struct frame_process process = log->process;
    process.flags = flags;
    return channel_queue_parts(channel, FRAME_PROCESS, &process, sizeof process, log->text,
                               log->text_size);
}
