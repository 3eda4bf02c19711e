#include "mayfly/sandbox/lasting_network.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "mayfly/common/json.h"
#include "mayfly/sandbox/wire.h"
#include "vmm/base/io.h"

static int describe_credentials(const struct record *record, json_t *object)
{
    if (record->secrets.count > 0)
        TRY(json_object_set_new(object, "secrets", secrets_describe(&record->secrets)));
    if (!record->upstream.port)
        return 0;
    return json_object_set_new(object, "upstream_proxy",
                               json_string(destination_format(&record->upstream).text));
}

static int describe_private_ports(const struct private_ports *ports, json_t *object)
{
    json_auto_t *array = json_array();
    for (size_t i = 0; i < ports->count; i++)
        TRY(json_array_append_new(array, json_integer(ports->items[i])));
    return ports->count > 0 ? json_object_set(object, "service_ports", array) : 0;
}

static int describe_caps(struct network_caps caps, json_t *object)
{
    return json_object_update_new(object, json_pack("{sI sI}", "max_connections",
                                                    (json_int_t)caps.connections, "max_transfer",
                                                    (json_int_t)caps.bytes));
}

int lasting_network_describe(const struct record *record, json_t *object)
{
    if (!lasting_has_network(record))
        return 0;
    json_auto_t *ports = json_array();
    for (size_t i = 0; i < record->published.count; i++) {
        const struct published_port *port = &record->published.items[i];
        TRY(json_array_append_new(ports, json_sprintf("%u:%u", port->host, port->guest)));
    }
    TRY(json_object_update_new(
        object, json_pack("{so sO}", "allow", json_texts(&record->allow), "publish", ports)));
    TRY(describe_caps(record->caps, object));
    return describe_private_ports(&record->private_ports, object)
               ?: describe_credentials(record, object);
}

int lasting_network_write(const struct record *record, json_t *object)
{
    json_auto_t *positions = json_array();
    for (size_t i = 0; i < record->allow.count; i++)
        if (record->public_only.entries[i])
            TRY(json_array_append_new(positions, json_integer((json_int_t)i)));
    if (json_array_size(positions) > 0)
        TRY(json_object_set(object, "public_only", positions));
    /* With no network yet, they are for one that a port may open. */
    return describe_caps(record->caps, object) ?: lasting_network_describe(record, object);
}

static void read_numbers(struct record *record, const json_t *object)
{
    const json_t *ports = json_object_get(object, "service_ports");
    record->private_ports.count = MIN(json_array_size(ports), MAX_PRIVATE_PORTS);
    for (size_t i = 0; i < record->private_ports.count; i++)
        record->private_ports.items[i] = (uint16_t)json_integer_value(json_array_get(ports, i));
    const json_t *positions = json_object_get(object, "public_only");
    for (size_t i = 0; i < json_array_size(positions); i++) {
        size_t position = (size_t)json_integer_value(json_array_get(positions, i));
        record->public_only.entries[position % MAX_DESTINATIONS] = true;
    }
    record->caps = (struct network_caps){
        .connections = (uint64_t)json_integer_value(json_object_get(object, "max_connections")),
        .bytes = (uint64_t)json_integer_value(json_object_get(object, "max_transfer")),
    };
}

int lasting_network_read(struct record *record, const json_t *object)
{
    CLEANUP(texts_free) struct texts ports = {0};
    struct error unused;
    TRY(json_read_texts(json_object_get(object, "publish"), &ports));
    for (size_t i = 0; i < ports.count; i++)
        TRY(set_published_port(&record->published, ports.items[i], &unused));
    read_numbers(record, object);
    const char *upstream = json_string_value(json_object_get(object, "upstream_proxy"));
    if (upstream)
        TRY(destination_parse(&record->upstream, upstream, &unused));
    TRY(secrets_read_description(&record->secrets, json_object_get(object, "secrets")));
    return json_read_texts(json_object_get(object, "allow"), &record->allow);
}

bool lasting_find_port(const struct record *record, struct published_port *port, bool is_private)
{
    for (size_t i = 0; is_private && i < record->private_ports.count; i++)
        if (record->private_ports.items[i] == port->guest)
            return true;
    for (size_t i = 0; !is_private && i < record->published.count; i++) {
        struct published_port known = record->published.items[i];
        if (known.guest == port->guest && (!port->host || port->host == known.host)) {
            *port = known;
            return true;
        }
    }
    return false;
}

static bool allow_the_same(const struct texts *one, const struct texts *other)
{
    return !destinations_first_outside(one, other) && !destinations_first_outside(other, one);
}

/* What a job only has from its batch or service, it has not asked for. */
static const char *option_that_differs(const struct record *record, const struct job *job)
{
    for (size_t i = 0; i < job->secrets.count; i++)
        if (!job->secrets.items[i].is_default)
            return "--secret";
    if (job->allow.count > 0 && !allow_the_same(&job->allow, &record->allow) &&
        !(job->defaults && allow_the_same(&job->allow, &job->defaults->allow)))
        return "--allow";
    if (job->published.count > 0)
        return "-p";
    return job->defaults || job->port.guest        ? NULL
           : upstream_proxy_is_set(&job->upstream) ? "--upstream-proxy"
           : job->network_caps.bytes               ? "--max-transfer"
           : job->network_caps.connections         ? "--max-connections"
                                                   : NULL;
}

int lasting_network_check(const struct record *record, const struct job *job, struct error *error)
{
    const char *option = option_that_differs(record, job);
    if (!option)
        return 0;
    return fail(error, EINVAL,
                "%s: a sandbox's network cannot change: give the option to `create`%s", option,
                strcmp(option, "-p") == 0 ? ", or use `mayfly port`" : "");
}

/* Returns the descriptor that comes with the answer. */
static int ask_for_file(const struct places *places, const struct record *record,
                        enum wire_type type, const char *text, int cancel_fd, struct result *result)
{
    struct wire_message answer;
    CLEANUP(frozen_close) struct frozen files = FROZEN_NONE;
    AUTO_CLOSE int keeper = wire_ask(places, &record->id, type, text, -1, result);
    TRY(keeper);
    TRY(wire_await(keeper, cancel_fd, &answer, &files, result));
    return files.fds[0] < 0 ? result_blame(result, VERDICT_ERROR, -EMFILE) : take_fd(&files.fds[0]);
}

/* An older keeper sends less. */
struct traffic *lasting_network_ask(const struct places *places, const struct record *record,
                                    int cancel_fd)
{
    AUTO_FREE struct traffic *traffic = calloc(1, sizeof *traffic);
    AUTO_CLOSE int file =
        ask_for_file(places, record, WIRE_TRAFFIC, NULL, cancel_fd, &(struct result){0});
    return traffic && pread(file, traffic, sizeof *traffic, 0) > 0 ? TAKE(traffic) : NULL;
}

int lasting_network_credentials(const struct places *places, const struct record *record,
                                int cancel_fd, struct credentials *credentials,
                                struct result *result)
{
    if (record->secrets.count == 0 && !record->upstream.port)
        return 0;
    AUTO_CLOSE int file = ask_for_file(places, record, WIRE_CREDENTIALS, NULL, cancel_fd, result);
    TRY(file);
    lseek(file, 0, SEEK_SET);
    json_auto_t *object = json_loadfd(file, 0, NULL);
    if (!object || credentials_from_json(credentials, object) < 0)
        return result_fail(result, VERDICT_ERROR, "cannot read the sandbox's credentials");
    return 0;
}

int port_request_parse(struct port_request *request, const char *text)
{
    uint64_t numbers[5];
    for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++) {
        char *end;
        numbers[i] = strtoull(text, &end, 10);
        if (end == text)
            return -EPROTO;
        text = end;
    }
    *request = (struct port_request){
        {(uint16_t)numbers[0], (uint16_t)numbers[1]}, numbers[2], {numbers[3], numbers[4]}};
    return 0;
}

int lasting_network_open_port(const struct places *places, const struct record *record,
                              const struct port_request *request, int cancel_fd,
                              struct result *result)
{
    struct wire_message message;
    snprintf(message.text, sizeof message.text, "%u %u %d %" PRIu64 " %" PRIu64, request->port.host,
             request->port.guest, request->is_private, request->caps.connections,
             request->caps.bytes);
    CLEANUP(frozen_close) struct frozen files = FROZEN_NONE;
    AUTO_CLOSE int keeper = wire_ask(places, &record->id, WIRE_PORT, message.text, -1, result);
    TRY(keeper);
    TRY(wire_await(keeper, cancel_fd, &message, &files, result));
    return (uint16_t)strtoul(message.text, NULL, 10);
}

int lasting_network_dial(const struct places *places, const struct record *record, uint16_t port,
                         int cancel_fd, struct result *result)
{
    char text[8];
    snprintf(text, sizeof text, "%u", port);
    return ask_for_file(places, record, WIRE_DIAL, text, cancel_fd, result);
}
