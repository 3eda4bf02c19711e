/* What lasting sandboxes have used. Each keeper writes its totals to a file, which outlasts it
 * until the service has counted them. Where no service has made the folder, nothing is written. */
#pragma once

#include "mayfly/isolation/isolation.h"
#include "mayfly/sandbox/record.h"

#define METER_FOLDER "meters"
#define METER_VERSION 1

/* Totals since the sandbox was created. */
struct meter_reading {
    char tenant[65];
    int64_t alive_ns;
    int64_t cpu_ns;
};

/* Starts as all zeros. */
struct meter {
    int64_t taken_ns; /* on the monotonic clock */
    struct meter_reading reading;
    int64_t earlier_cpu_ns; /* than that of its present machine */
};

/* A meter that starts from what it took to build the sandbox's template. */
struct meter meter_after(const struct sandbox_meter *template);

/* One that goes on from the totals of a sandbox that was paused. */
struct meter meter_resumed(const struct places *places, const struct record *record);

/* Bills that for a sandbox which never got as far as its first reading. */
void meter_bill_template(const struct sandbox_meter *template, const struct places *places,
                         const char *tenant);

/* For the keeper: the first call starts the clock, and each writes the totals so far. */
void meter_take(struct meter *meter, const struct places *places, const struct record *record,
                const struct sandbox *sandbox);

/* A file's name is its sandbox's id. -ENOTSUP if it is from a later release, and -EBADMSG if it is
 * damaged. */
int meter_read(int folder_fd, const char *id, struct meter_reading *reading);

/* Once this returns 0, not even a loss of power brings the file back. */
int meter_remove(int folder_fd, const char *id);
