#include "mayfly/sandbox/origin.h"

#include <inttypes.h>
#include <string.h>

#include "mayfly/sandbox/snapshot_store.h"
#include "vmm/base/units.h"

static int choose_level(struct origin *origin, const struct job *job, const char *noun,
                        struct error *error)
{
    TRY(isolation_find(origin->record.setup.isolation, &origin->level, error));
    const struct isolation *own = origin->level, *asked;
    TRY(isolation_find(job->isolation, &asked, error));
    bool same_kind = isolation_base(asked) == isolation_base(own);
    if (job->isolation && !same_kind)
        return fail(error, EINVAL, "--isolation %s: the %s is of the level %s, which cannot change",
                    asked->name, noun, own->name);
    /* Of two levels with the same sandboxes, a default never picks the weaker. */
    if (same_kind && (asked->needs_dedicated_host || (job->isolation && !job->sandbox)))
        origin->level = asked;
    return 0;
}

static int check_limits(const struct limits *asked, const struct limits *own, const char *noun,
                        struct error *error)
{
    if (asked->memory_bytes > own->memory_bytes)
        return fail(error, ERANGE, "--memory: the %s was created with %s: ask for no more", noun,
                    format_size(own->memory_bytes).text);
    if (asked->pids > own->pids)
        return fail(error, ERANGE, "--pids: the %s was created with %" PRIu64 ": ask for no more",
                    noun, own->pids);
    if (asked->cpus && asked->cpus != own->cpus)
        return fail(error, ERANGE,
                    "--cpus: the %s was created with %" PRIu64 ", which cannot change", noun,
                    own->cpus);
    if (asked->disk_bytes && asked->disk_bytes != own->disk_bytes)
        return fail(error, ERANGE, "--disk: the %s was created with %s, which cannot change", noun,
                    format_size(own->disk_bytes).text);
    return 0;
}

static struct limits inherit_limits(const struct limits *asked, const struct limits *own)
{
    struct limits limits = *asked;
    limits.memory_bytes = asked->memory_bytes ?: own->memory_bytes;
    limits.cpus = own->cpus;
    limits.timeout_ns = asked->timeout_ns ?: own->timeout_ns;
    limits.cpu_time_ns = asked->cpu_time_ns ?: own->cpu_time_ns;
    limits.disk_bytes = own->disk_bytes;
    limits.pids = asked->pids ?: own->pids;
    limits.output_bytes = asked->output_bytes ?: own->output_bytes;
    limits.read_only |= own->read_only;
    return limits;
}

int origin_open(struct origin **opened, const struct job *job, const struct places *places,
                struct error *error)
{
    struct origin *origin = *opened = malloc(sizeof *origin);
    if (!origin)
        return fail_errno(error, "cannot look up the job's sandbox");
    *origin = (struct origin){.frozen = FROZEN_NONE, .lease_fd = -1};
    struct setup *setup = &origin->record.setup;
    const char *tenant = job_tenant(job);
    const char *noun = job->sandbox ? "sandbox" : "snapshot";
    if (job->sandbox && (job->from || job->cold))
        return fail(error, EINVAL, "--%s is for `run` and `create`: this sandbox has started",
                    job->from ? "from" : "cold");
    if (job->sandbox)
        TRY(record_find(&origin->record, places, tenant, job->sandbox, error));
    else
        TRY(snapshot_open(places, tenant, job->from, setup, &origin->frozen, error));

    if (job->image && strcmp(job->image, setup->image) != 0)
        return fail(error, EINVAL, "--image: the %s is of the image '%s', which cannot change",
                    noun, setup->image);
    TRY(choose_level(origin, job, noun, error));
    TRY(check_limits(&job->limits, &setup->limits, noun, error));
    origin->limits = inherit_limits(&job->limits, &setup->limits);
    return 0;
}

int origin_describe_image(const struct origin *origin, struct image *image)
{
    const struct setup *setup = &origin->record.setup;
    image->digest = strdup(setup->image_digest);
    image->user = strdup(setup->user);
    image->workdir = strdup(setup->workdir);
    image->has_workdir = true;
    if (!image->digest || !image->user || !image->workdir)
        return -ENOMEM;
    return texts_add_all(&image->env, &setup->env);
}

void origin_free(struct origin *origin)
{
    if (!origin)
        return;
    record_free(&origin->record);
    frozen_close(&origin->frozen);
    close_fd(&origin->lease_fd);
    free(origin);
}
