/* An OCI bundle in Mayfly's terms: the job that the policy judges, and the files to share. */
#pragma once

#include <jansson.h>

#include "mayfly/job/job.h"
#include "mayfly/sharing/view.h"

/* Starts as all zeros. */
struct oci_bundle {
    struct path folder;
    json_t *config;
    struct job job;
    struct view view;
};

/* Fails for a configuration that is wrong, or that asks for what a VM cannot have. A bundle
 * lasts as long as its process. */
int oci_bundle_open(struct oci_bundle *bundle, const char *folder, const char *id,
                    struct error *error);

/* Whether its /etc/resolv.conf, as it is now, names ENGINE_RESOLVER. */
bool oci_bundle_has_engine_resolver(const struct oci_bundle *bundle);

/* Fills in a job's command, variables, user, folder and terminal from a "process". */
int oci_process_read(struct job *job, const json_t *process, struct error *error);
