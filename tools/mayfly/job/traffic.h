/* What went through a proxy, as a result shows it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "guest/protocol/frames.h"

#define MAX_LISTED_REFUSALS 32

struct traffic_counts {
    uint64_t connections; /* that were made, in either direction */
    uint64_t refused;
    uint64_t bytes_sent; /* by the guest */
    uint64_t bytes_received;
};

struct refusal {
    char destination[TUNNEL_MAX_DESTINATION];
    char reason[TUNNEL_MAX_REASON];
    uint64_t count;
};

/* Starts as all zeros. Keepers send it as it is, so it may only grow at its end. */
struct traffic {
    struct traffic_counts counts;
    size_t refusal_count;
    struct refusal refusals[MAX_LISTED_REFUSALS];

    /* Allowed connections that could not be made, and why the last one could not. */
    uint64_t unreachable;
    char last_unreachable[TUNNEL_MAX_REASON];
};

/* Like refusals share an entry. When the list is full, the oldest makes way. */
void traffic_list_refusal(struct traffic *traffic, const char *destination, const char *reason,
                          uint64_t count);

/* Adds `more` to `*sum`, which is allocated if it is NULL. */
int traffic_add(struct traffic **sum, const struct traffic *more);

/* Leaves what has happened since `earlier`, a copy of the same record. */
void traffic_subtract(struct traffic *traffic, const struct traffic *earlier);
