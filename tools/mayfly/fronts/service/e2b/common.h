/* What the files of this folder share. Nothing else includes this. */
#pragma once

#include "mayfly/fronts/service/e2b/e2b.h"
#include "mayfly/fronts/service/feed.h"
#include "mayfly/fronts/service/jobs.h"
#include "mayfly/fronts/service/route.h"

extern const struct route e2b_control_routes[], e2b_process_routes[], e2b_file_routes[],
    e2b_watch_routes[], e2b_interpreter_routes[];

/* The SDKs choose their features by it. */
#define ENVD_VERSION "0.5.7"

#define DEFAULT_LIFETIME_NS (300 * NS_PER_SECOND)

/* What a sandbox's `front_data` holds, as JSON. Any other sandbox has all of it false or empty. */
struct e2b_settings {
    char template[NAME_CAPACITY];
    bool auto_resume;
    bool may_be_public;
};

struct e2b_settings e2b_settings_of(const struct record *record);

/* The caller frees it. NULL if memory ran out. */
char *e2b_settings_to_text(const struct e2b_settings *settings);

/* NULL unless it is a string with no NUL. */
const char *e2b_text_at(const json_t *object, const char *key);

/* Submits `job`, which it releases, to the request's sandbox as POST /exec would. */
int e2b_submit(struct request *request, json_t *job, bool detach, struct job_id *id);

/* That, and waits. It fails unless the job is `ok`. */
int e2b_run(struct request *request, json_t *job, bool detach, json_t **result);

/* What a relative path of the user's starts from. `user` is NULL for the sandbox's own. */
struct path e2b_home(const struct record *record, const char *user);

/* Makes a path absolute, with ~ for that home. */
int e2b_path(struct sandbox_call *call, const char *user, const char *path, struct path *absolute);
