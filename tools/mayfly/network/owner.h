/* The inside of a `struct network`, for network.c and events.c alone. */
#pragma once

#include <pthread.h>

#include "mayfly/network/config.h"
#include "mayfly/network/network.h"

struct network {
    struct audit_subject subject;
    struct proxy_config *config; /* shared with the proxy, so only its counts are read back */
    pid_t pid;
    int control;
    pthread_t thread;
    bool has_thread;

    pthread_mutex_t lock; /* for `traffic` */
    struct traffic traffic;

    /* Why the proxy ended before its time, if `cause` has a text. The thread's while that runs. */
    enum verdict verdict;
    struct error cause;
};

/* Waits for the proxy's next event, records it and lets the proxy go on. Returns the event's kind,
 * or a negative errno if there will be no more. */
int events_take(struct network *network);

/* Records the counts, once the proxy has ended. */
int events_record_end(struct network *network, const struct traffic_counts *counts);
