#include "mayfly/fronts/batch/batch.h"

#include <poll.h>
#include <string.h>

#include "mayfly/command/command.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

/* How far the reader may run ahead, in search of other tenants' jobs. A stream may be endless. */
#define FILE_BACKLOG_BYTES (8 * GIB)
#define STREAM_BACKLOG_BYTES (256 * MIB)

#define TICK_MS 250

static bool is_decided(const char *held_id, void *context)
{
    const struct batch *batch = context;
    return approval_poll(batch->places, held_id) != APPROVAL_PENDING;
}

/* The signal is left pending, which is how the building of an image learns of it. */
static void supervise(struct batch *batch, int signal_fd)
{
    struct scheduler *scheduler = &batch->scheduler;
    struct pollfd fds[] = {{.fd = scheduler->idle_fd, .events = POLLIN},
                           {.fd = signal_fd, .events = POLLIN}};
    /* A file's reader has the first tick to itself, unless it finishes sooner. */
    if (!batch->input.is_file)
        scheduler_start(scheduler);
    while (!fds[0].revents) {
        poll(fds, ARRAY_LENGTH(fds), TICK_MS);
        if (fds[1].revents) {
            scheduler_stop(scheduler, "interrupted");
            fds[1].fd = -1;
        }
        scheduler_start(scheduler);
        scheduler_wake(scheduler, is_decided);
        tally_draw_progress(&batch->tally);
    }
    tally_erase_progress(&batch->tally);
}

static void summarize(const struct batch *batch)
{
    const struct capacity *capacity = &batch->scheduler.capacity;
    char memory[96] = "", pace[256];
    if (batch->scheduler.memory_held_back)
        snprintf(memory, sizeof memory, "; fewer while memory limits added up to %s",
                 format_size(capacity->memory_bytes / MIB * MIB).text);
    snprintf(pace, sizeof pace, "%ju at once (%s%s)", (uintmax_t)capacity->slots, capacity->reason,
             memory);
    tally_summarize(&batch->tally, pace);
}

static int conclude(struct batch *batch)
{
    const struct tally *tally = &batch->tally;
    const struct error *stop = &batch->scheduler.why_stopped;
    if (batch->host_is_broken && !host_watch_has_worked(&batch->host))
        return give_up(stop);
    /* As with any program in a pipeline, a reader that has had enough is no news. */
    if (batch->output_failure == -EPIPE)
        return EXIT_CODE_INCOMPLETE;
    summarize(batch);
    struct error error;
    bool is_saved = output_sync(&batch->output, &error) == 0;
    if (!is_saved)
        say("%s", error.text);
    if (batch->input_failure.text[0])
        say("%s", batch->input_failure.text);
    else if (stop->text[0])
        say("%s%s", stop->text, batch->output.is_file ? "; --resume runs the rest" : "");
    else if (tally->verdicts[VERDICT_ERROR] > 0 && batch->output.is_file)
        say("--resume tries again the jobs whose verdict is error");
    bool is_whole = is_saved && !stop->text[0] && !batch->input_failure.text[0];
    bool is_clean = tally->verdicts[VERDICT_INVALID] + tally->verdicts[VERDICT_ERROR] == 0;
    return is_whole && is_clean ? 0 : EXIT_CODE_INCOMPLETE;
}

int batch_run(struct batch *batch, int signal_fd)
{
    struct error error;
    batch->scheduler = (struct scheduler){
        .capacity = capacity_find(batch->options->slots, &batch->options->defaults.limits),
        .host_timeout_ns = batch->options->host_timeout_ns,
        .work = batch_work,
        .context = batch,
    };
    if (batch->options->runner)
        batch->scheduler.capacity.memory_bytes = UINT64_MAX;
    uint64_t backlog_bytes = batch->input.is_file ? FILE_BACKLOG_BYTES : STREAM_BACKLOG_BYTES;
    if (scheduler_open(&batch->scheduler, batch->places, backlog_bytes, &error) < 0 ||
        ready_pool_open_for_queue(&batch->ready, (unsigned)batch->scheduler.capacity.slots,
                                  &error) < 0)
        return give_up(&error);
    tally_begin(&batch->tally, batch->finished.verdicts,
                isatty(STDERR_FILENO) && !isatty(batch->output.fd));
    batch->tally.total = batch->expected.jobs;
    batch->tally.total_is_final = batch->expected.is_complete;

    pthread_t reader;
    int code = pthread_create(&reader, NULL, batch_read, batch);
    if (code != 0) {
        fail(&error, code, "cannot start a thread: %s", strerror(code));
        return give_up(&error);
    }
    supervise(batch, signal_fd);
    pthread_join(reader, NULL);
    /* The lines that are still held are withdrawn. */
    if (batch->held_jobs.id[0]) {
        approval_owner_close(&batch->held_jobs);
        approval_collect_garbage(batch->places);
    }
    return conclude(batch);
}
