#include "mayfly/plan/container.h"

#include "mayfly/isolation/microvm.h"
#include "mayfly/plan/mounts.h"
#include "vmm/base/units.h"

/* It holds only what the agent and crun write. */
#define SCRATCH_DISK_BYTES (16 * MIB)
#define NO_TIMEOUT_NS (NS_PER_SECOND * 3600 * 24 * 365 * 100)

int plan_container(struct plan *plan, const struct job *job, const struct places *places,
                   struct error *error)
{
    struct path folder;
    struct limits limits = job->limits;
    limits.timeout_ns = NO_TIMEOUT_NS;
    limits.disk_bytes = SCRATCH_DISK_BYTES;
    limits.output_bytes = INT64_MAX;
    limits.pids = limits.pids ?: CONTAINER_MAX_PIDS;
    *plan = (struct plan){
        .level = &microvm_isolation,
        .image_name = "container",
        .mounts = &job->mounts,
        .allow = &job->allow,
        .secrets = &job->secrets,
        .has_network = job->has_card,
        .task = {.user = job->user,
                 .workdir = job->workdir,
                 .limits = limits_with_defaults(&limits, false)},
    };
    TRY(path_format(&folder, error, "%s/runtime", places->library.text));
    TRY(image_load(&plan->image, folder.text, error));
    TRY(mounts_check_container(job, places, error));
    return texts_add_all(&plan->task.argv, &job->command)
               ?: texts_add_all(&plan->task.env, &job->env);
}
