#include "mayfly/run/interaction.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include "vmm/base/cleanup.h"

/* The solution's template may have yet to be built. */
#define SOLUTION_START_NS (600 * NS_PER_SECOND)

/* An interactor that rejects tells the solution first, which may fail before the interactor ends.
 */
#define LAST_WORD_MS 300

static void note_start(void *context)
{
    const struct interaction *interaction = context;
    eventfd_write(interaction->started, 1);
}

static void *interact(void *context)
{
    struct interaction *interaction = context;
    judging_run(&interaction->judging);
    interaction->has_ended = true;
    shutdown(interaction->ends[1], SHUT_RDWR);
    note_start(interaction);
    return NULL;
}

/* The interactor's `cancel_fd` is a timer. */
static void cancel_after(const struct interaction *interaction, int64_t ns)
{
    const struct itimerspec time = {.it_value = {ns / NS_PER_SECOND, ns % NS_PER_SECOND}};
    timerfd_settime(interaction->judging.cancel_fd, 0, &time, NULL);
}

/* Returns once `fd` is readable, which the job's own cancellation hastens. */
static void await(const struct interaction *interaction, int fd)
{
    struct pollfd watched[] = {{fd, POLLIN, 0},
                               {interaction->judging.judge->spec.cancel_fd, POLLIN, 0}};
    if (TEMP_FAILURE_RETRY(poll(watched, ARRAY_LENGTH(watched), -1)) > 0 && !watched[0].revents)
        cancel_after(interaction, 1);
}

static void close_all(struct interaction *interaction)
{
    close_fd(&interaction->ends[0]);
    close_fd(&interaction->ends[1]);
    close_fd(&interaction->started);
    close_fd(&interaction->judging.cancel_fd);
}

static struct stream_ends joined_to(int socket, const struct blob_room *room)
{
    return (struct stream_ends){
        .input_fd = socket, .output_fds = {socket, -1}, .room = room, .drops_unread = true};
}

int interaction_begin(struct interaction *interaction, int64_t solution_timeout_ns,
                      struct stream_ends *ends, struct result *outcome)
{
    struct judging *judging = &interaction->judging;
    interaction->ends[0] = interaction->ends[1] = -1;
    interaction->started = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    judging->cancel_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    bool is_ready = interaction->started >= 0 && judging->cancel_fd >= 0 &&
                    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, interaction->ends) == 0;
    interaction->control =
        (struct task_control){.signal_fd = -1, .on_started = note_start, .context = interaction};
    judging->control = &interaction->control;
    judging->timeout_ns =
        judging->judge->spec.limits.timeout_ns + solution_timeout_ns + SOLUTION_START_NS;
    judging->ends = joined_to(interaction->ends[1], ends->room);
    if (!is_ready || (errno = pthread_create(&interaction->thread, NULL, interact, interaction))) {
        close_all(interaction);
        return result_blame(outcome, VERDICT_ERROR,
                            fail_errno(&outcome->message, "cannot start the interactor"));
    }
    await(interaction, interaction->started);
    *ends = joined_to(interaction->ends[0], ends->room);
    return 0;
}

void interaction_wind_up(struct interaction *interaction, const struct result *outcome)
{
    eventfd_read(interaction->started, &(eventfd_t){0});
    if (outcome->verdict == VERDICT_FAILED && !interaction->has_ended)
        poll(&(struct pollfd){interaction->started, POLLIN, 0}, 1, LAST_WORD_MS);
    interaction->ended_first = interaction->has_ended;
    /* What it still writes is dropped, so that it cannot block. */
    shutdown(interaction->ends[0], SHUT_RD);
    cancel_after(interaction, outcome->verdict == VERDICT_OK
                                  ? interaction->judging.judge->spec.limits.timeout_ns
                                  : 1);
}

void interaction_end(struct interaction *interaction, struct result *outcome)
{
    struct judging *judging = &interaction->judging;
    shutdown(interaction->ends[0], SHUT_WR);
    eventfd_read(interaction->started, &(eventfd_t){0});
    while (!interaction->has_ended) {
        await(interaction, interaction->started);
        eventfd_read(interaction->started, &(eventfd_t){0});
    }
    pthread_join(interaction->thread, NULL);
    bool is_cancelled = poll(&(struct pollfd){judging->judge->spec.cancel_fd, POLLIN, 0}, 1, 0) > 0;
    if (judging->result.verdict == VERDICT_CANCELLED && !is_cancelled)
        result_fail(&judging->result, VERDICT_TIMEOUT,
                    "it ran on for too long after the job had ended");
    /* A solution that has been left alone may fail in any way. */
    bool is_hosts = outcome->verdict == VERDICT_ERROR || outcome->verdict == VERDICT_CANCELLED;
    if (outcome->verdict == VERDICT_OK || (interaction->ended_first && !is_hosts))
        judging_decide(judging, outcome);
    close_all(interaction);
}
