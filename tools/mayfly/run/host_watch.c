#include "mayfly/run/host_watch.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>

#include "mayfly/common/disk_space.h"
#include "mayfly/run/probe.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

/* Before each further try of a job that failed on a host which seems well. */
static const int retry_pauses_ms[] = {100, 500};

/* A job that makes the host fail must not do so for ever. */
#define MAX_HOST_FAILURES 20

/* Each probe leaves records in the audit log. */
#define MIN_PROBE_PAUSE_NS (200 * NS_PER_MS)
#define MAX_PROBE_PAUSE_NS (5 * NS_PER_SECOND)

#define TURN_POLL_MS 10
#define SPARE_DESCRIPTORS 16
#define SPARE_RESERVE_DIVISOR 8

static size_t index_of(const struct isolation *level)
{
    size_t index = 0;
    while (index < MAX_LEVELS - 1 && isolation_levels[index] != isolation_base(level))
        index++;
    return index;
}

static const struct isolation *level_named(const char *name)
{
    const struct isolation *level;
    return isolation_find(name, &level, &(struct error){0}) == 0 ? isolation_base(level) : NULL;
}

void host_watch_trust(struct host_watch *watch, const struct isolation *level)
{
    watch->levels[index_of(level)].has_worked = true;
}

void host_watch_note(struct host_watch *watch, const struct result *result)
{
    const struct isolation *level = result->isolation ? level_named(result->isolation) : NULL;
    if (level && result->may_have_run)
        host_watch_trust(watch, level);
}

static const struct isolation *any_that_worked(const struct host_watch *watch)
{
    for (size_t i = 0; i < MAX_LEVELS; i++)
        if (watch->levels[i].has_worked)
            return isolation_levels[i];
    return NULL;
}

bool host_watch_has_worked(const struct host_watch *watch)
{
    return any_that_worked(watch) != NULL;
}

void failures_add(struct failures *failures, const struct job *job, const struct result *result)
{
    failures->level = level_named(result->isolation ?: job->isolation);
    failures->last_ns = monotonic_ns();
}

/* A level that has never worked may be one that this host lacks, and that is the job's problem. */
static const struct isolation *choose_level(const struct host_watch *watch,
                                            const struct isolation *own,
                                            const struct isolation *usual)
{
    if (own && watch->levels[index_of(own)].has_worked)
        return own;
    return watch->levels[index_of(usual)].has_worked ? usual : any_that_worked(watch) ?: usual;
}

/* Only jobs that share the disk are kept out of its reserve. */
static int check_disk(int fd, bool shares_disk)
{
    struct disk_space space = {0};
    TRY(disk_space_read(fd, &space));
    return space.free > space.reserve / (shares_disk ? 1 : SPARE_RESERVE_DIVISOR) ? 0 : -ENOSPC;
}

/* `true` needs less than most jobs, so it can run on a host that has all but run out. */
static int check_margins(const struct job_front *front, struct error *error)
{
    const struct places *places = front->places;
    int fds[SPARE_DESCRIPTORS];
    size_t count = 0;
    while (count < ARRAY_LENGTH(fds) &&
           (fds[count] = open(places->state.text, O_PATH | O_CLOEXEC)) >= 0)
        count++;
    int status = count < ARRAY_LENGTH(fds) ? -errno : check_disk(fds[0], front->shares_disk);
    while (count > 0)
        close(fds[--count]);
    if (status < 0)
        return fail(error, EIO, "jobs have no room to work in %s: %s", places->state.text,
                    strerror(-status));
    return 0;
}

static int probe(struct level_watch *watch, const struct job *defaults,
                 const struct job_front *front)
{
    int64_t began_ns = monotonic_ns();
    int status = probe_host(defaults, front, &watch->cause) ?: check_margins(front, &watch->cause);
    if (status == -ECANCELED)
        return status;
    int64_t now = monotonic_ns();
    watch->began_ns = began_ns;
    watch->failing_since_ns = status == 0 ? 0 : watch->failing_since_ns ?: now;
    watch->next_probe_ns =
        now + MIN(MIN_PROBE_PAUSE_NS + (now - watch->failing_since_ns) / 4, MAX_PROBE_PAUSE_NS);
    if (status == 0)
        watch->has_worked = true;
    return 0;
}

int host_watch_check(struct host_watch *watch, const struct failures *failures,
                     const struct job *defaults, const struct job_front *front, struct error *error)
{
    const struct isolation *usual;
    TRY(isolation_find(defaults->isolation, &usual, error));
    const struct isolation *level = choose_level(watch, failures->level, isolation_base(usual));
    struct job shape = *defaults;
    if (level != isolation_base(usual))
        shape.isolation = (char *)level->name;

    struct level_watch *own = &watch->levels[index_of(level)];
    while (atomic_exchange(&own->is_probing, true))
        if (poll(&(struct pollfd){.fd = front->cancel_fd, .events = POLLIN}, 1, TURN_POLL_MS) > 0)
            return -ECANCELED;
    bool is_due = own->failing_since_ns ? monotonic_ns() >= own->next_probe_ns
                                        : own->began_ns < failures->last_ns;
    int status = is_due ? probe(own, &shape, front) : 0;
    if (status == 0 && own->failing_since_ns)
        status = fail(error, EIO, "%s", own->cause.text);
    own->is_probing = false;
    return status;
}

bool failures_allow_retry(struct failures *failures, bool is_hosts, int cancel_fd)
{
    if (is_hosts)
        return ++failures->hosts < MAX_HOST_FAILURES;
    if (failures->own == ARRAY_LENGTH(retry_pauses_ms))
        return false;
    poll(&(struct pollfd){.fd = cancel_fd, .events = POLLIN}, 1, retry_pauses_ms[failures->own++]);
    return true;
}
