#include "mayfly/isolation/hosted_support.h"

#include <errno.h>

#include "mayfly/common/program.h"
#include "mayfly/warden/cgroup.h"
#include "mayfly/warden/ids.h"

#define ONE_ID "this user has no range in /etc/subuid and /etc/subgid, or uidmap is not installed"

/* Why each cannot be enforced, or NULL. The other limits always can. */
struct gaps {
    const char *memory;
    const char *cpus;
    const char *disk;
    struct error no_cgroup;
    int failure; /* of the search for cgroups */
};

static void find_gaps(struct gaps *gaps, const struct hosted_level *level)
{
    struct warden_cgroup cgroup;
    warden_cgroup_plan(&cgroup, &gaps->no_cgroup);
    gaps->failure = cgroup.failure;
    gaps->memory = gaps->cpus = cgroup.version ? NULL : gaps->no_cgroup.text;
    if (cgroup.version && !cgroup.has_cpu)
        gaps->cpus = "this user's cgroup lacks the cpu controller";
    gaps->disk = level->engine == ENGINE_RUNSC && !ids_are_plenty() ? ONE_ID : NULL;
}

static int refuse(const struct hosted_level *level, const char *option, const char *gap,
                  struct error *error)
{
    return fail(error, ENOTSUP,
                "the %s level cannot enforce %s here (%s): leave it out, or use a microVM",
                level->name, option, gap);
}

int hosted_admit(const struct hosted_level *level, const struct limits *asked,
                 struct warden_config *config, struct error *error)
{
    if (!asked->memory_bytes && !asked->cpus && !asked->disk_bytes)
        return 0;
    struct gaps gaps;
    find_gaps(&gaps, level);
    if (gaps.failure == -EMFILE || gaps.failure == -ENFILE)
        return fail(error, -gaps.failure, "%s", gaps.no_cgroup.text);
    if (asked->memory_bytes && gaps.memory)
        return refuse(level, "--memory", gaps.memory, error);
    if (asked->cpus && gaps.cpus)
        return refuse(level, "--cpus", gaps.cpus, error);
    if (asked->disk_bytes && gaps.disk)
        return refuse(level, "--disk", gaps.disk, error);
    config->needs_cgroup = asked->memory_bytes || asked->cpus;
    config->needs_all_ids = asked->disk_bytes && level->engine == ENGINE_RUNSC;
    return 0;
}

static void add_finding(const struct hosted_level *level, const char *topic, const char *good,
                        const char *bad, const char *gap, struct findings *findings)
{
    struct path name;
    struct error unused;
    path_format(&name, &unused, "%s: %s", level->name, topic);
    if (gap)
        findings_add(findings, name.text, false, "%s: %s", bad, gap);
    else
        findings_add(findings, name.text, true, "%s", good);
}

static int try_sandbox(const struct places *places, struct error *error)
{
    struct path warden;
    TRY(path_format(&warden, error, "%s/" WARDEN_PROGRAM, places->library.text));
    return program_run((const char *[]){warden.text, WARDEN_PROBE, NULL}, -1, error);
}

bool hosted_diagnose(const struct hosted_level *level, const char *use, const struct places *places,
                     struct path *program, struct findings *findings)
{
    struct error error;
    if (program_find(level->program, level->package, program, &error) < 0 ||
        try_sandbox(places, &error) < 0)
        return findings_add(findings, level->name, false, "%s", error.text);
    findings_add(findings, level->name, true, "%s; %s", program->text, use);

    struct gaps gaps;
    find_gaps(&gaps, level);
    add_finding(level, "--memory", "enforced", "not enforced", gaps.memory, findings);
    add_finding(level, "--cpus", "enforced", "not enforced", gaps.cpus, findings);
    add_finding(level, "--disk", "enforced", "not enforced", gaps.disk, findings);
    if (level->engine == ENGINE_BUBBLEWRAP)
        add_finding(level, "users", "the job's user is apart from the agent",
                    "the job shares the agent's user", ids_are_plenty() ? NULL : ONE_ID, findings);
    return true;
}
