/* A record as data. record.c has its files. */
#include <stdio.h>
#include <string.h>

#include "mayfly/common/json.h"
#include "mayfly/job/labels.h"
#include "mayfly/sandbox/lasting_network.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

int64_t record_age_ns(const struct record *record)
{
    int64_t running_ns = record->is_paused ? 0 : MAX(realtime_ns() - record->since_ns, 0);
    return MAX(MIN(record->spent_ns + running_ns, record->timeouts.lifetime_ns), record->spent_ns);
}

int record_check_agent(const struct record *record, const char *what, struct error *error)
{
    if (record->agent_version >= PROTOCOL_PROCESSES)
        return 0;
    return fail(error, ENOTSUP,
                "the sandbox, or its snapshot, is from an earlier release that has no %s: create "
                "another",
                what);
}

json_t *record_to_json(const struct record *record, struct error *error)
{
    const struct timeouts *timeouts = &record->timeouts;
    json_auto_t *object = json_pack(
        "{si sI sI sb sb sI si si sI sI si ss so ss* sI sI sI so}", "version", RECORD_VERSION,
        "idle_ns", (json_int_t)timeouts->idle_ns, "lifetime_ns", (json_int_t)timeouts->lifetime_ns,
        "pauses_when_idle", timeouts->on_idle == ON_IDLE_PAUSE, "pauses_at_end",
        timeouts->pauses_at_end, "created_ns", (json_int_t)record->created_ns, "keeper_pid",
        record->keeper_pid, "owner_pid", record->owner_pid, "since_ns",
        (json_int_t)record->since_ns, "spent_ns", (json_int_t)record->spent_ns, "agent_version",
        (int)record->agent_version, "seed", record->seed, "labels", labels_to_json(&record->labels),
        "front_data", record->front_data, "machine_bytes", (json_int_t)record->machine_bytes,
        "stored_bytes", (json_int_t)record->stored_bytes, "approved_ns",
        (json_int_t)record->approved_ns, "mounts", json_texts(&record->mounts));
    if (!object || lasting_network_write(record, object) < 0) {
        fail(error, ENOMEM, "the host is out of memory");
        return NULL;
    }
    return setup_write(&record->setup, object, error) < 0 ? NULL : json_incref(object);
}

static int64_t number_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

int record_from_json(struct record *record, const json_t *object)
{
    record->timeouts = (struct timeouts){
        .idle_ns = number_at(object, "idle_ns"),
        .lifetime_ns = number_at(object, "lifetime_ns"),
        .on_idle = json_is_true(json_object_get(object, "pauses_when_idle")) ? ON_IDLE_PAUSE
                                                                             : ON_IDLE_REMOVE,
        .pauses_at_end = json_is_true(json_object_get(object, "pauses_at_end")),
    };
    record->created_ns = number_at(object, "created_ns");
    record->keeper_pid = (int)number_at(object, "keeper_pid");
    record->owner_pid = (int)number_at(object, "owner_pid");
    record->since_ns = number_at(object, "since_ns") ?: record->created_ns;
    record->approved_ns = number_at(object, "approved_ns");
    record->spent_ns = number_at(object, "spent_ns");
    record->agent_version = (uint32_t)number_at(object, "agent_version");
    record->machine_bytes = (uint64_t)number_at(object, "machine_bytes");
    record->stored_bytes = (uint64_t)number_at(object, "stored_bytes");
    snprintf(record->seed, sizeof record->seed, "%s", json_string_at(object, "seed"));

    const char *front_data = json_string_value(json_object_get(object, "front_data"));
    if (front_data && !(record->front_data = strdup(front_data)))
        return -ENOMEM;
    TRY(labels_read_json(&record->labels, json_object_get(object, "labels"), &(struct error){0}));
    TRY(json_read_texts(json_object_get(object, "mounts"), &record->mounts));
    TRY(lasting_network_read(record, object));
    return setup_read(&record->setup, object);
}

void record_free(struct record *record)
{
    setup_free(&record->setup);
    texts_free(&record->allow);
    texts_free(&record->labels);
    texts_free(&record->mounts);
    secrets_free(&record->secrets);
    free(record->front_data);
    *record = (struct record){0};
}
