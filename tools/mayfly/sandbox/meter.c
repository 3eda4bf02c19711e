#include "mayfly/sandbox/meter.h"

#include <fcntl.h>
#include <stdio.h>

#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

struct draft_name {
    char text[24];
};

static struct draft_name draft_of(const char *id)
{
    struct draft_name name;
    snprintf(name.text, sizeof name.text, ".%s", id);
    return name;
}

static int write_reading(int folder, const char *id, const struct meter_reading *reading)
{
    json_auto_t *object =
        json_pack("{si ss sI sI}", "version", METER_VERSION, "tenant", reading->tenant, "alive_ns",
                  (json_int_t)reading->alive_ns, "cpu_ns", (json_int_t)reading->cpu_ns);
    CLEANUP(bytes_free) struct bytes text = {0};
    TRY(json_append(&text, object));
    const struct draft_name draft = draft_of(id);
    AUTO_CLOSE int fd = openat(folder, draft.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    TRY(fd < 0 ? -errno : write_all(fd, text.data, text.size));
    return renameat(folder, draft.text, folder, id) < 0 ? -errno : 0;
}

static int open_meters(const struct places *places)
{
    struct path path;
    TRY(path_format(&path, &(struct error){0}, "%s/" METER_FOLDER, places->state.text));
    return open(path.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

struct meter meter_after(const struct sandbox_meter *template)
{
    return (struct meter){.reading = {.alive_ns = template->alive_ns, .cpu_ns = template->cpu_ns},
                          .earlier_cpu_ns = template->cpu_ns};
}

struct meter meter_resumed(const struct places *places, const struct record *record)
{
    struct meter meter = {0};
    AUTO_CLOSE int folder = open_meters(places);
    if (folder >= 0)
        meter_read(folder, record->id.text, &meter.reading);
    meter.earlier_cpu_ns = meter.reading.cpu_ns;
    return meter;
}

void meter_bill_template(const struct sandbox_meter *template, const struct places *places,
                         const char *tenant)
{
    AUTO_CLOSE int folder = template->alive_ns > 0 ? open_meters(places) : -1;
    if (folder < 0)
        return;
    struct meter_reading reading = meter_after(template).reading;
    snprintf(reading.tenant, sizeof reading.tenant, "%s", tenant);
    struct sandbox_id id;
    text_random_id(id.text, sizeof id.text - 1);
    write_reading(folder, id.text, &reading);
}

void meter_take(struct meter *meter, const struct places *places, const struct record *record,
                const struct sandbox *sandbox)
{
    struct meter_reading *reading = &meter->reading;
    int64_t now = monotonic_ns(), passed_ns = meter->taken_ns ? now - meter->taken_ns : 0;
    meter->taken_ns = now;
    reading->alive_ns += passed_ns;
    AUTO_CLOSE int folder = open_meters(places);
    if (folder < 0)
        return;
    /* A guest that spoils the reading counts as busy since the last one. */
    int64_t cpu_ns = sandbox->level->cpu_ns(sandbox);
    reading->cpu_ns = cpu_ns >= 0
                          ? MAX(reading->cpu_ns, meter->earlier_cpu_ns + cpu_ns)
                          : reading->cpu_ns + passed_ns * (int64_t)record->setup.limits.cpus;
    snprintf(reading->tenant, sizeof reading->tenant, "%s", record->setup.tenant);
    /* If this fails, the next totals make up for it. */
    write_reading(folder, record->id.text, reading);
}

int meter_read(int folder_fd, const char *id, struct meter_reading *reading)
{
    char text[512];
    ssize_t size = read_small_file(folder_fd, id, text, sizeof text);
    TRY(size);
    json_auto_t *object = NULL;
    TRY(versioned_json_parse(text, (size_t)size, METER_VERSION, &object));
    const char *tenant;
    json_int_t alive_ns, cpu_ns;
    if (json_unpack(object, "{ss sI sI}", "tenant", &tenant, "alive_ns", &alive_ns, "cpu_ns",
                    &cpu_ns) < 0)
        return -EBADMSG;
    *reading = (struct meter_reading){.alive_ns = alive_ns, .cpu_ns = cpu_ns};
    snprintf(reading->tenant, sizeof reading->tenant, "%s", tenant);
    return 0;
}

int meter_remove(int folder_fd, const char *id)
{
    unlinkat(folder_fd, draft_of(id).text, 0);
    return unlinkat(folder_fd, id, 0) < 0 || fsync(folder_fd) < 0 ? -errno : 0;
}
