#include "vmm/common/loop.h"

#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

int loop_open(struct loop *loop, struct error *error)
{
    *loop = (struct loop){.epoll_fd = epoll_create1(EPOLL_CLOEXEC)};
    return loop->epoll_fd < 0 ? fail_errno(error, "cannot create the event loop") : 0;
}

void loop_close(struct loop *loop)
{
    close_fd(&loop->epoll_fd);
}

int loop_add(struct loop *loop, int fd, uint32_t events, struct loop_watch *watch)
{
    struct epoll_event event = {.events = events, .data.ptr = watch};
    return epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0 ? -errno : 0;
}

int loop_change(struct loop *loop, int fd, uint32_t events, struct loop_watch *watch)
{
    struct epoll_event event = {.events = events, .data.ptr = watch};
    return epoll_ctl(loop->epoll_fd, EPOLL_CTL_MOD, fd, &event) < 0 ? -errno : 0;
}

void loop_remove(struct loop *loop, int fd, struct loop_watch *watch)
{
    epoll_ctl(loop->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
    for (int i = 0; i < loop->batch_size; i++)
        if (loop->batch[i].data.ptr == watch)
            loop->batch[i].data.ptr = NULL;
}

void loop_arm(struct loop *loop, struct loop_timer *timer, int64_t delay_ns)
{
    loop_disarm(loop, timer);
    timer->deadline_ns = monotonic_ns() + delay_ns;
    struct loop_timer **link = &loop->timers;
    while (*link && (*link)->deadline_ns <= timer->deadline_ns)
        link = &(*link)->next;
    timer->next = *link;
    timer->armed = true;
    *link = timer;
}

void loop_disarm(struct loop *loop, struct loop_timer *timer)
{
    for (struct loop_timer **link = &loop->timers; *link; link = &(*link)->next) {
        if (*link == timer) {
            *link = timer->next;
            break;
        }
    }
    timer->armed = false;
}

static int fire_timers(struct loop *loop)
{
    int calls = 0;
    int64_t now = loop->timers ? monotonic_ns() : 0;
    for (; loop->timers && loop->timers->deadline_ns < now; calls++) {
        struct loop_timer *timer = loop->timers;
        loop_disarm(loop, timer);
        timer->expired(timer->context);
    }
    return calls;
}

int loop_run_once(struct loop *loop, int timeout_ms)
{
    if (loop->timers) {
        int until_timer = poll_timeout_until(loop->timers->deadline_ns);
        timeout_ms = timeout_ms < 0 ? until_timer : MIN(timeout_ms, until_timer);
    }
    int count = epoll_wait(loop->epoll_fd, loop->batch, LOOP_BATCH, timeout_ms);
    if (count < 0 && errno != EINTR)
        return -errno;
    int calls = 0;
    loop->batch_size = MAX(count, 0);
    for (int i = 0; i < loop->batch_size; i++) {
        struct loop_watch *watch = loop->batch[i].data.ptr;
        if (watch) {
            watch->ready(watch->context, loop->batch[i].events);
            calls++;
        }
    }
    loop->batch_size = 0;
    return calls + fire_timers(loop);
}
