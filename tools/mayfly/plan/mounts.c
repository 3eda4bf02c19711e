#include "mayfly/plan/mounts.h"

#include <string.h>

#include "mayfly/image/builtin.h"
#include "mayfly/job/mount.h"
#include "mayfly/sandbox/origin.h"
#include "vmm/base/cleanup.h"

/* Its last names may not exist yet. */
static struct path resolve(const char *path)
{
    struct path head, real, whole = {0};
    path_format(&head, &(struct error){0}, "%s", path);
    while (!realpath(head.text[0] ? head.text : path[0] == '/' ? "/" : ".", real.text)) {
        if (!head.text[0])
            return whole;
        *(strrchr(head.text, '/') ?: head.text) = '\0';
    }
    const char *rest = path + strlen(head.text);
    path_format(&whole, &(struct error){0}, "%s%s%s", real.text[1] ? real.text : "",
                rest[0] && rest[0] != '/' ? "/" : "", rest);
    return whole;
}

static int check_apart(const struct mount *mount, const char *path, const char *what,
                       struct error *error)
{
    const struct path own = resolve(path);
    if ((mount->is_writable && mount_holds_way_to(mount, path)) ||
        (own.text[0] && (path_is_within(own.text, mount->host.text) ||
                         path_is_within(mount->host.text, own.text))))
        return fail(error, EPERM, "%s would expose %s, %s: share another folder", mount->host.text,
                    what, own.text);
    return 0;
}

/* Whoever can change Mayfly's programs or policy, or read its state, needs no other way out. */
static int check_host(const struct mount *mount, const struct places *places, struct error *error)
{
    static const char *const kernels[] = {"/proc", "/sys", "/dev/pts"};
    for (size_t i = 0; i < ARRAY_LENGTH(kernels); i++)
        TRY(check_apart(mount, kernels[i], "the host's kernel", error));
    TRY(check_apart(mount, places->state.text, "Mayfly's state", error));
    if (!mount->is_writable)
        return 0;
    struct path settings;
    if (places_config_file("policy.json", &settings))
        TRY(check_apart(mount, settings.text, "Mayfly's settings", error));
    TRY(check_apart(mount, "/etc/mayfly", "Mayfly's settings", error));
    struct path cache;
    if (builtin_find_cache(&cache, &(struct error){0}) == 0)
        TRY(check_apart(mount, cache.text, "the built-in images", error));
    TRY(check_apart(mount, places->programs.text, "Mayfly's programs", error));
    return check_apart(mount, places->library.text, "Mayfly's programs", error);
}

static int check_stays_read_only(const struct mount *mount, const struct texts *all,
                                 struct error *error)
{
    for (size_t i = 0; i < all->count && !mount->is_writable; i++) {
        const struct mount other = mount_of(all->items[i]);
        if (other.is_writable && path_is_within(mount->host.text, other.host.text))
            return fail(error, EINVAL,
                        "%s cannot be read-only, since the job can write to it through %s",
                        mount->host.text, other.guest.text);
    }
    return 0;
}

int mounts_plan(struct plan *plan, const struct job *job, const struct places *places,
                struct error *error)
{
    plan->mounts = job->sandbox ? &plan->origin->record.mounts : &job->mounts;
    /* Those of a service or batch are for the sandboxes that it starts. */
    if (job->mounts.count == 0 || (job->sandbox && job->defaults && job->defaults->mounts.count))
        return 0;
    if (plan->origin)
        return fail(error, EINVAL, "--mount goes only with a new sandbox, and not with %s",
                    job->from ? "--from" : "one that runs");
    for (size_t i = 0; i < job->mounts.count; i++) {
        const struct mount mount = mount_of(job->mounts.items[i]);
        int status =
            check_host(&mount, places, error) ?: check_stays_read_only(&mount, &job->mounts, error);
        if (status < 0)
            return fail_within(error, status, "--mount");
    }
    return mount_read_owner(plan->task.user, &(uid_t){0}, &(gid_t){0}, error);
}

/* A container's mounts are served as one tree, in which a read-only one covers what it is on. */
int mounts_check_container(const struct job *job, const struct places *places, struct error *error)
{
    for (size_t i = 0; i < job->mounts.count; i++) {
        const struct mount mount = mount_of(job->mounts.items[i]);
        TRY(check_host(&mount, places, error));
        TRY(check_apart(&mount, job->runtime_folder, "the runtime's state", error));
    }
    return 0;
}

bool mounts_disturb_runner(const struct plan *plan)
{
    static const char *const loaded[] = {"/usr", "/lib", "/opt", "/etc", "/home", "/root"};
    bool disturbs = false;
    for (size_t i = 0; i < plan->mounts->count; i++) {
        const struct mount mount = mount_of(plan->mounts->items[i]);
        disturbs |=
            plan->image.preload.count > 0 || path_is_within(plan->task.workdir, mount.guest.text);
        for (size_t j = 0; j < ARRAY_LENGTH(loaded); j++)
            disturbs |= path_is_within(mount.guest.text, loaded[j]);
    }
    return disturbs;
}
