/* What the proxy tells its owner. The proxy reads the guest, so its words are checked too. */
#include <string.h>
#include <sys/socket.h>

#include "mayfly/common/lock.h"
#include "mayfly/common/text.h"
#include "mayfly/network/owner.h"
#include "vmm/base/cleanup.h"

static const char *const outcomes[EVENT_KIND_COUNT] = {
    [EVENT_ALLOWED] = "allowed",
    [EVENT_REFUSED] = "refused",
    [EVENT_UNREACHABLE] = "unreachable",
    [EVENT_INCOMING] = "incoming",
};

static void make_safe(char *to, const char *text, size_t capacity)
{
    text_escape(to, capacity, text, strnlen(text, capacity));
}

static const char *unless_empty(const char *text)
{
    return text[0] ? text : NULL;
}

static int record(struct network *network, const char *name, json_t *details)
{
    struct error error;
    int status = details ? audit_write(&network->request.subject, name, details, &error)
                         : fail(&error, ENOMEM, "the host is out of memory");
    if (status < 0 && !network->cause.text[0]) {
        network->verdict = VERDICT_ERROR;
        fail(&network->cause, -status, "the network was cut off: %s", error.text);
    }
    return status;
}

static void list_refusal(struct network *network, const char *destination, const char *reason)
{
    LOCKED(&network->lock);
    traffic_list_refusal(&network->traffic, destination, reason, 1);
}

static void note_unreachable(struct network *network, const struct proxy_event *event)
{
    LOCKED(&network->lock);
    network->traffic.unreachable++;
    memcpy(network->traffic.last_unreachable, event->reason, sizeof event->reason);
}

static int record_connection(struct network *network, const struct proxy_event *event)
{
    return record(network, "connection",
                  json_pack("{s:s, s:s, s:s*, s:s*}", "outcome", outcomes[event->kind],
                            "destination", event->destination, "address",
                            unless_empty(event->address), "reason", unless_empty(event->reason)));
}

static int handle(struct network *network, const struct proxy_event *event)
{
    switch (event->kind) {
    case EVENT_READY:
        return 0;
    case EVENT_VIOLATION:
        network->verdict = VERDICT_CRASHED;
        return fail(&network->cause, EPROTO,
                    "the guest broke the protocol: it sent a bad frame to the network's proxy");
    case EVENT_LIMIT:
        /* Connections that were open are cut, with no refusal of their own. */
        if (event->reason[0])
            list_refusal(network, "*", event->reason);
        return record(network, "limit", json_pack("{s:s}", "limit", event->destination));
    case EVENT_REFUSED:
        list_refusal(network, event->destination, event->reason);
        return record_connection(network, event);
    case EVENT_UNREACHABLE:
        note_unreachable(network, event);
        return record_connection(network, event);
    case EVENT_ALLOWED:
    case EVENT_INCOMING:
        return record_connection(network, event);
    default:
        network->verdict = VERDICT_ERROR;
        return fail(&network->cause, EIO, "the network's proxy failed: %s", event->reason);
    }
}

int events_take(struct network *network)
{
    struct proxy_event told, event;
    if (TEMP_FAILURE_RETRY(recv(network->control, &told, sizeof told, 0)) != sizeof told)
        return -ESHUTDOWN;
    event.kind = told.kind;
    make_safe(event.destination, told.destination, sizeof event.destination);
    make_safe(event.address, told.address, sizeof event.address);
    make_safe(event.reason, told.reason, sizeof event.reason);
    TRY(handle(network, &event));
    send(network->control, &(char){PROXY_GO_ON}, 1, MSG_NOSIGNAL | MSG_DONTWAIT);
    return (int)event.kind;
}

int events_record_end(struct network *network, const struct traffic_counts *counts)
{
    return record(network, "network",
                  json_pack("{s:I, s:I, s:I, s:I}", "connections", (json_int_t)counts->connections,
                            "refused", (json_int_t)counts->refused, "bytes_sent",
                            (json_int_t)counts->bytes_sent, "bytes_received",
                            (json_int_t)counts->bytes_received));
}
