#include "mayfly/sandbox/lasting_network.h"

#include <sys/mman.h>

#include "mayfly/common/json.h"
#include "mayfly/sandbox/wire.h"
#include "vmm/base/io.h"

int lasting_network_write(const struct record *record, json_t *object)
{
    if (!lasting_has_network(record))
        return 0;
    json_auto_t *ports = json_array();
    for (size_t i = 0; i < record->published.count; i++) {
        const struct published_port *port = &record->published.items[i];
        TRY(json_array_append_new(ports, json_sprintf("%u:%u", port->host, port->guest)));
    }
    return json_object_update_new(
        object, json_pack("{so sO sI sI}", "allow", json_texts(&record->allow), "publish", ports,
                          "max_connections", (json_int_t)record->caps.connections, "max_transfer",
                          (json_int_t)record->caps.bytes));
}

int lasting_network_read(struct record *record, const json_t *object)
{
    CLEANUP(texts_free) struct texts ports = {0};
    struct error unused;
    TRY(json_read_texts(json_object_get(object, "publish"), &ports));
    for (size_t i = 0; i < ports.count; i++)
        TRY(set_published_port(&record->published, ports.items[i], &unused));
    record->caps = (struct network_caps){
        .connections = (uint64_t)json_integer_value(json_object_get(object, "max_connections")),
        .bytes = (uint64_t)json_integer_value(json_object_get(object, "max_transfer")),
    };
    return json_read_texts(json_object_get(object, "allow"), &record->allow);
}

static bool allow_the_same(const struct texts *one, const struct texts *other)
{
    return !destinations_first_outside(one, other) && !destinations_first_outside(other, one);
}

int lasting_network_check(const struct record *record, const struct job *job, struct error *error)
{
    /* What a job only has from its batch or service, it has not asked for. */
    bool asks = job->allow.count > 0 &&
                !(job->defaults && allow_the_same(&job->allow, &job->defaults->allow));
    bool has_caps = !job->defaults && (job->network_caps.connections || job->network_caps.bytes);
    const char *option = asks && !allow_the_same(&job->allow, &record->allow) ? "--allow"
                         : job->published.count > 0                           ? "-p"
                         : !has_caps                                          ? NULL
                         : job->network_caps.bytes                            ? "--max-transfer"
                                                                              : "--max-connections";
    return option
               ? fail(error, EINVAL,
                      "%s: a sandbox's network cannot change: give the option to `create`", option)
               : 0;
}

void lasting_network_answer(struct network *network, int client)
{
    struct traffic traffic = {0};
    if (network)
        network_read_traffic(network, &traffic);
    AUTO_CLOSE int file = memfd_create("mayfly-traffic", MFD_CLOEXEC);
    if (file >= 0 && write_all(file, &traffic, sizeof traffic) < 0)
        close_fd(&file);
    wire_send(client, WIRE_ANSWER, NULL, file);
}

struct traffic *lasting_network_ask(const struct places *places, const struct record *record,
                                    int cancel_fd)
{
    struct result unused = {0};
    struct wire_message answer;
    CLEANUP(frozen_close) struct frozen files = FROZEN_NONE;
    AUTO_FREE struct traffic *traffic = malloc(sizeof *traffic);
    AUTO_CLOSE int keeper = wire_ask(places, &record->id, WIRE_TRAFFIC, NULL, -1, &unused);
    if (!traffic || keeper < 0 || wire_await(keeper, cancel_fd, &answer, &files, &unused) < 0 ||
        pread(files.fds[0], traffic, sizeof *traffic, 0) != sizeof *traffic)
        return NULL;
    return TAKE(traffic);
}
