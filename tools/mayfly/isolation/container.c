#include "mayfly/isolation/container.h"

#include "mayfly/isolation/hosted_support.h"

static const struct hosted_level container = {
    .name = "container", .engine = ENGINE_BUBBLEWRAP, .program = "bwrap", .package = "bubblewrap"};

static int container_start(struct sandbox *sandbox, const struct sandbox_spec *spec,
                           struct result *result)
{
    return hosted_start(&container, sandbox, spec, result);
}

static bool container_diagnose(const struct places *places, struct findings *findings)
{
    struct path program;
    return hosted_diagnose(&container, "for trusted code only, since jobs share the host's kernel",
                           places, &program, findings);
}

const struct isolation container_isolation = {
    .name = "container",
    .idle_cpu_percent = 10, /* with cgroup v1, the agent polls each background job's memory */
    .start = container_start,
    .connect = hosted_connect,
    .cpu_ns = hosted_cpu_ns,
    .explain_end = hosted_explain_end,
    .forget_cache = hosted_forget_cache,
    .destroy = hosted_destroy,
    .diagnose = container_diagnose,
    .collect_garbage = hosted_collect_garbage,
};
