/* The event loop of the monitor's main thread. No other thread may call any of this. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>

#include "vmm/base/error.h"

#define LOOP_BATCH 16

/* The caller keeps watches and timers in place for as long as the loop knows them. */
struct loop_watch {
    void (*ready)(void *context, uint32_t events);
    void *context;
};

struct loop_timer {
    void (*expired)(void *context);
    void *context;
    /* The rest is the loop's, and starts as zero. */
    bool armed;
    int64_t deadline_ns;
    struct loop_timer *next;
};

struct loop {
    int epoll_fd;
    struct loop_timer *timers; /* soonest first */
    struct epoll_event batch[LOOP_BATCH];
    int batch_size;
};

int loop_open(struct loop *loop, struct error *error);
void loop_close(struct loop *loop);

/* `events` are epoll's. With EPOLLET, an eventfd reports every write and need never be read. */
int loop_add(struct loop *loop, int fd, uint32_t events, struct loop_watch *watch);
int loop_change(struct loop *loop, int fd, uint32_t events, struct loop_watch *watch);

/* Call before closing `fd`. The watch is not called again, even for an event already fetched. */
void loop_remove(struct loop *loop, int fd, struct loop_watch *watch);

/* Fires once, `delay_ns` from now, rounded up to a millisecond. Arming an armed timer moves it. */
void loop_arm(struct loop *loop, struct loop_timer *timer, int64_t delay_ns);
void loop_disarm(struct loop *loop, struct loop_timer *timer);

/* Waits for events, a timer, a signal or `timeout_ms` (-1: no limit), and makes the calls that are
 * due. Returns how many it made. */
int loop_run_once(struct loop *loop, int timeout_ms);
