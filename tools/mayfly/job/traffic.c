#include "mayfly/job/traffic.h"

#include <stdio.h>
#include <string.h>

#include "vmm/base/cleanup.h"

/* Returns `refusal_count` if there is none. */
static size_t find(const struct traffic *traffic, const char *destination, const char *reason)
{
    size_t i = 0;
    while (i < traffic->refusal_count &&
           (strcmp(traffic->refusals[i].destination, destination) != 0 ||
            strcmp(traffic->refusals[i].reason, reason) != 0))
        i++;
    return i;
}

static void remove_refusal(struct traffic *traffic, size_t index)
{
    struct refusal *refusal = &traffic->refusals[index];
    memmove(refusal, refusal + 1, (--traffic->refusal_count - index) * sizeof *refusal);
}

void traffic_list_refusal(struct traffic *traffic, const char *destination, const char *reason,
                          uint64_t count)
{
    size_t index = find(traffic, destination, reason);
    if (index < traffic->refusal_count) {
        traffic->refusals[index].count += count;
        return;
    }
    if (traffic->refusal_count == MAX_LISTED_REFUSALS)
        remove_refusal(traffic, 0);
    struct refusal *refusal = &traffic->refusals[traffic->refusal_count++];
    snprintf(refusal->destination, sizeof refusal->destination, "%s", destination);
    snprintf(refusal->reason, sizeof refusal->reason, "%s", reason);
    refusal->count = count;
}

int traffic_add(struct traffic **sum, const struct traffic *more)
{
    if (!*sum && !(*sum = calloc(1, sizeof **sum)))
        return -ENOMEM;
    struct traffic_counts *counts = &(*sum)->counts;
    counts->connections += more->counts.connections;
    counts->refused += more->counts.refused;
    counts->bytes_sent += more->counts.bytes_sent;
    counts->bytes_received += more->counts.bytes_received;
    (*sum)->unreachable += more->unreachable;
    if (more->unreachable)
        memcpy((*sum)->last_unreachable, more->last_unreachable, sizeof more->last_unreachable);
    for (size_t i = 0; i < more->refusal_count; i++) {
        const struct refusal *refusal = &more->refusals[i];
        traffic_list_refusal(*sum, refusal->destination, refusal->reason, refusal->count);
    }
    return 0;
}

void traffic_subtract(struct traffic *traffic, const struct traffic *earlier)
{
    traffic->counts.connections -= earlier->counts.connections;
    traffic->counts.refused -= earlier->counts.refused;
    traffic->counts.bytes_sent -= earlier->counts.bytes_sent;
    traffic->counts.bytes_received -= earlier->counts.bytes_received;
    traffic->unreachable -= earlier->unreachable;
    for (size_t i = traffic->refusal_count; i-- > 0;) {
        struct refusal *refusal = &traffic->refusals[i];
        size_t index = find(earlier, refusal->destination, refusal->reason);
        uint64_t before = index < earlier->refusal_count ? earlier->refusals[index].count : 0;
        /* A lower count is that of an entry which made way, and has come back. */
        if (refusal->count == before)
            remove_refusal(traffic, i);
        else if (refusal->count > before)
            refusal->count -= before;
    }
}
