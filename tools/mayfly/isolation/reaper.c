#include "mayfly/isolation/reaper.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include "mayfly/common/lock.h"

struct dying_monitor {
    struct monitor monitor;
    uint64_t bytes;
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t emptied;
    int epoll_fd; /* holds the pidfds, once the thread has started */
    uint64_t count, bytes;
    bool skips_wait_at_exit;
} reaper = {.lock = PTHREAD_MUTEX_INITIALIZER, .emptied = PTHREAD_COND_INITIALIZER, .epoll_fd = -1};

static void unwatch(const struct dying_monitor *dying)
{
    LOCKED(&reaper.lock);
    /* Closing is not enough while another thread's child has a copy, and has yet to exec. */
    epoll_ctl(reaper.epoll_fd, EPOLL_CTL_DEL, dying->monitor.pidfd, NULL);
}

static void forget(struct dying_monitor *dying)
{
    LOCKED(&reaper.lock);
    reaper.bytes -= dying->bytes;
    free(dying);
    if (--reaper.count == 0)
        pthread_cond_broadcast(&reaper.emptied);
}

static void *reap(void *epoll_fd)
{
    for (;;) {
        struct epoll_event death;
        if (epoll_wait((int)(intptr_t)epoll_fd, &death, 1, -1) != 1)
            continue;
        struct dying_monitor *dead = death.data.ptr;
        unwatch(dead);
        monitor_destroy(&dead->monitor);
        forget(dead);
    }
    return NULL;
}

static void finish(void)
{
    pthread_mutex_lock(&reaper.lock);
    bool hands_over = reaper.skips_wait_at_exit && reaper.count > 0;
    pthread_mutex_unlock(&reaper.lock);
    pid_t child = hands_over ? fork() : -1;
    if (child < 0)
        reaper_drain();
    if (child != 0)
        return;
    /* The caller may be waiting for the end of our output. */
    close_range(0, ~0u, 0);
    monitor_collect_garbage();
    _exit(EXIT_SUCCESS);
}

static bool start_thread(void)
{
    AUTO_CLOSE int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (epoll_fd < 0)
        return false;
    /* The process may block a signal later, to read it, and it must not land here then. */
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    pthread_t thread;
    int code = pthread_create(&thread, NULL, reap, (void *)(intptr_t)epoll_fd);
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
    if (code != 0)
        return false;
    pthread_detach(thread);
    reaper.epoll_fd = take_fd(&epoll_fd);
    atexit(finish);
    return true;
}

static bool has_room(uint64_t bytes)
{
    uint64_t host_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
    uint64_t max_bytes = MIN(host_bytes / DYING_MEMORY_DIVISOR, MAX_DYING_BYTES);
    struct rlimit descriptors;
    return bytes <= max_bytes && reaper.bytes + bytes <= max_bytes &&
           getrlimit(RLIMIT_NOFILE, &descriptors) == 0 &&
           reaper.count < descriptors.rlim_cur / DYING_DESCRIPTORS_DIVISOR;
}

static bool watch(const struct monitor *monitor, uint64_t bytes)
{
    AUTO_FREE struct dying_monitor *dying = malloc(sizeof *dying);
    LOCKED(&reaper.lock);
    if (!dying || !has_room(bytes) || (reaper.epoll_fd < 0 && !start_thread()))
        return false;
    *dying = (struct dying_monitor){*monitor, bytes};
    struct epoll_event death = {.events = EPOLLIN, .data.ptr = dying};
    if (epoll_ctl(reaper.epoll_fd, EPOLL_CTL_ADD, monitor->pidfd, &death) < 0)
        return false;
    reaper.count++;
    reaper.bytes += TAKE(dying)->bytes;
    return true;
}

void reaper_add(struct monitor *monitor)
{
    if (monitor->pid <= 0)
        return;
    uint64_t bytes = monitor_memory_bytes(monitor);
    if (monitor_stop(monitor) && watch(monitor, MAX(bytes, MIN_MONITOR_BYTES)))
        *monitor = (struct monitor){0};
    else
        monitor_destroy(monitor);
}

void reaper_drain(void)
{
    LOCKED(&reaper.lock);
    while (reaper.count > 0)
        pthread_cond_wait(&reaper.emptied, &reaper.lock);
}

void reaper_skip_wait_at_exit(void)
{
    LOCKED(&reaper.lock);
    reaper.skips_wait_at_exit = true;
}
