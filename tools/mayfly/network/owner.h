/* The inside of a `struct network`, for the files of this folder alone. */
#pragma once

#include <pthread.h>

#include "mayfly/network/network.h"

struct network {
    struct network_request request;
    struct published_ports published;
    pthread_t thread;
    bool has_thread;

    /* The owner's ends of the sockets in config.h. */
    int control;
    int ports;

    /* The thread's, if it starts the proxy. */
    int proxys_control;          /* the other end, until then */
    struct proxy_config *config; /* shared with the proxy, so only its figures are read back */
    struct authority *authority; /* copied before the proxy has read anything from the guest */
    pid_t pid;

    pthread_mutex_t lock;
    int stream;        /* to the agent, until the proxy has it */
    bool is_finishing; /* the owner has told the agent so itself */
    struct traffic traffic;

    /* Why the proxy ended before its time, if `cause` has a text. The thread's while that runs. */
    enum verdict verdict;
    struct error cause;
};

/* Starts the proxy, and waits until it is confined. It fails through `verdict` and `cause`. */
int proxy_start(struct network *network);

/* Gives it the stream to the agent. */
void proxy_engage(struct network *network);

/* Tells the agent what is allowed, and leaves the link fit to be the proxy's stream. */
int agent_set_up(const struct network *network, struct link *link);

/* Waits for the proxy's next event, records it and lets the proxy go on. Returns the event's kind,
 * or a negative errno if there will be no more. */
int events_take(struct network *network);

/* Records the counts, once the proxy has ended. */
int events_record_end(struct network *network, const struct traffic_counts *counts);
