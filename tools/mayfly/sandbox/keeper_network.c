/* A keeper's network, and its answers to the requests about that. */
#include <stdio.h>
#include <sys/mman.h>

#include "mayfly/common/json.h"
#include "mayfly/sandbox/keeper.h"
#include "vmm/base/io.h"

/* The keeper serves nobody else meanwhile, so a guest that stalls is not asked again at once. */
#define LATE_START_NS (15 * NS_PER_SECOND)
#define LATE_RETRY_NS (60 * NS_PER_SECOND)

int keeper_open_network(struct keeper *keeper, int cancel_fd, int64_t timeout_ns,
                        struct result *result)
{
    struct record *record = &keeper->record;
    const struct network_request request = {
        .allow = &record->allow,
        .public_only = &record->public_only,
        .published = &record->published,
        .credentials = &keeper->credentials,
        .caps = record->caps,
        .subject = {&keeper->places, record->setup.tenant, .job_id = record->id.text},
        .is_lasting = true,
        .agent_may_be_old = true,
    };
    TRY(network_open(&keeper->network, &request, &keeper->sandbox, cancel_fd, timeout_ns, result));
    record->published = *network_published(keeper->network);
    const struct authority *authority = network_authority(keeper->network);
    if (authority)
        keeper->credentials.authority = *authority;
    return 0;
}

static void answer_with_file(int client, const void *data, size_t size)
{
    AUTO_CLOSE int file = memfd_create("mayfly-answer", MFD_CLOEXEC);
    if (file >= 0 && write_all(file, data, size) < 0)
        close_fd(&file);
    wire_send(client, WIRE_ANSWER, NULL, file);
}

void keeper_answer_traffic(struct keeper *keeper, int client)
{
    struct traffic traffic = {0};
    if (keeper->network)
        network_read_traffic(keeper->network, &traffic);
    answer_with_file(client, &traffic, sizeof traffic);
}

void keeper_answer_credentials(struct keeper *keeper, int client)
{
    json_auto_t *object = credentials_to_json(&keeper->credentials);
    CLEANUP(bytes_free) struct bytes text = {0};
    json_append(&text, object);
    answer_with_file(client, text.data, text.size);
}

static int add_private_port(struct private_ports *ports, uint16_t port, struct result *result)
{
    if (ports->count == MAX_PRIVATE_PORTS)
        return result_fail(result, VERDICT_INVALID,
                           "the service reaches at most %d ports of a sandbox", MAX_PRIVATE_PORTS);
    ports->items[ports->count++] = port;
    return 0;
}

static int open_network_late(struct keeper *keeper, struct result *result)
{
    if (monotonic_ns() < keeper->network_retry_ns)
        return result_fail(
            result, VERDICT_ERROR,
            "the sandbox has just failed to set a network up: try again in a minute");
    int status = keeper_open_network(keeper, -1, LATE_START_NS, result);
    keeper->network_retry_ns = monotonic_ns() + LATE_RETRY_NS;
    return status;
}

/* Fills in the host's port, if it is 0 and the port is not private. */
static int open_port(struct keeper *keeper, struct port_request *request, struct result *result)
{
    struct record *record = &keeper->record;
    if (lasting_find_port(record, &request->port, request->is_private))
        return 0;
    if (!lasting_has_network(record))
        record->caps = request->caps;
    if (!keeper->network)
        TRY(open_network_late(keeper, result));
    TRY(request->is_private ? add_private_port(&record->private_ports, request->port.guest, result)
                            : network_publish(keeper->network, request->port, result));
    record->published = *network_published(keeper->network);
    lasting_find_port(record, &request->port, request->is_private);
    return result_blame(result, VERDICT_ERROR, keeper_write_record(keeper, &result->message));
}

void keeper_answer_port(struct keeper *keeper, int client, const char *text)
{
    struct result result = {0};
    struct port_request request;
    int status = port_request_parse(&request, text) < 0
                     ? result_fail(&result, VERDICT_ERROR, "the request for a port is damaged")
                     : open_port(keeper, &request, &result);
    if (status < 0) {
        wire_send_failure(client, status, &result);
        return;
    }
    char host_port[8];
    snprintf(host_port, sizeof host_port, "%u", request.port.host);
    wire_send(client, WIRE_ANSWER, host_port, -1);
}

void keeper_answer_dial(struct keeper *keeper, int client, const char *text)
{
    struct result result = {0};
    struct published_port port = {.guest = (uint16_t)strtoul(text, NULL, 10)};
    AUTO_CLOSE int stream = lasting_find_port(&keeper->record, &port, true)
                                ? network_connect(keeper->network, port.guest, &result)
                                : result_fail(&result, VERDICT_DENIED, "that port is not open");
    if (stream < 0)
        wire_send_failure(client, stream, &result);
    else
        wire_send(client, WIRE_ANSWER, NULL, stream);
}
