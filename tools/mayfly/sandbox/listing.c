#include "mayfly/sandbox/listing.h"

#include <errno.h>
#include <string.h>
#include <time.h>

#include "mayfly/common/json.h"
#include "vmm/base/io.h"

json_t *listing_time(int64_t ns)
{
    time_t seconds = ns / NS_PER_SECOND;
    struct tm parts;
    char text[32];
    strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&seconds, &parts));
    return json_string(text);
}

json_t *listing_add_setup(json_t *object, const struct setup *setup)
{
    const struct limits *limits = &setup->limits;
    json_t *fields = json_pack(
        "{ss ss ss ss ss sI sI sI sI}", "tenant", setup->tenant, "image", setup->image, "isolation",
        setup->isolation, "user", setup->user, "workdir", setup->workdir, "memory_bytes",
        (json_int_t)limits->memory_bytes, "cpus", (json_int_t)limits->cpus, "disk_bytes",
        (json_int_t)limits->disk_bytes, "pids", (json_int_t)limits->pids);
    if (json_object_update_new(object, fields) == 0)
        return object;
    json_decref(object);
    return NULL;
}

int listing_insert(json_t *array, json_t *object, const char *key)
{
    size_t at = json_array_size(array);
    while (at > 0 && strcmp(json_string_at(json_array_get(array, at - 1), key),
                            json_string_at(object, key)) > 0)
        at--;
    return json_array_insert_new(array, at, object) < 0 ? -ENOMEM : 0;
}
