#include "mayfly/isolation/working_set.h"

#include <string.h>

#include "mayfly/agent/task.h"
#include "mayfly/agent/upload.h"
#include "mayfly/job/variables.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

struct sample_script {
    char *command[2];
    char *code;
};

static struct sample_script python_sample = {{"python3", JOB_FOLDER "/main.py"}, "print(6 * 7)\n"};
static struct sample_script node_sample = {{"node", JOB_FOLDER "/main.js"}, "console.log(6 * 7)\n"};

static int describe(struct task *task, const struct sandbox_spec *spec, struct link *link)
{
    static char *plain_command[] = {"true"};
    if (!spec->image->runner) {
        task->argv = spec->container ? spec->image->cmd
                                     : (struct texts){.items = plain_command,
                                                      .count = ARRAY_LENGTH(plain_command)};
        return task_describe(task, link);
    }
    struct sample_script *sample =
        strcmp(spec->image->runner, "node") == 0 ? &node_sample : &python_sample;
    task->argv = (struct texts){.items = sample->command, .count = ARRAY_LENGTH(sample->command)};
    task->flags = START_USE_RUNNER;
    TRY(task_describe(task, link));
    const struct listed_file script = {
        .path = sample->command[1],
        .content = {.data = sample->code, .size = strlen(sample->code)},
        .mode = 0644};
    return upload_own_file(&(struct upload){.link = link, .max_bytes = KIB}, &script);
}

int working_set_variables(const struct sandbox_spec *spec, struct texts *env, struct result *result)
{
    int status = texts_add_all(env, &spec->image->env);
    if (status == 0 && spec->has_network)
        status = variables_for_proxy(env);
    return result_blame(result, VERDICT_ERROR, status);
}

int working_set_open_network(struct sandbox *sandbox, const struct sandbox_spec *spec,
                             struct link *link, int64_t timeout_ns, struct result *result)
{
    const struct frame_route route = {.port = 443, .host = "example.invalid"};
    TRY(sandbox_open_link(sandbox, link, spec->cancel_fd, timeout_ns, result));
    return link_begin_tunnel(link, &route, 1);
}

int working_set_touch(struct sandbox *sandbox, const struct sandbox_spec *spec, int64_t timeout_ns,
                      struct result *result)
{
    const struct limits limits = {.memory_bytes = spec->limits.memory_bytes,
                                  .cpus = spec->limits.cpus,
                                  .timeout_ns = timeout_ns};
    CLEANUP(texts_free) struct texts env = {0};
    TRY(working_set_variables(spec, &env, result));
    struct task task = {
        .env = env,
        .user = spec->user,
        .workdir = spec->image->workdir,
        .limits = limits_with_defaults(&limits, true),
    };
    CLEANUP(link_close) struct link link = LINK_CLOSED;
    TRY(sandbox_open_link(sandbox, &link, spec->cancel_fd, timeout_ns, result));
    CLEANUP(link_close) struct link network = LINK_CLOSED;
    if (spec->has_network)
        TRY(working_set_open_network(sandbox, spec, &network, timeout_ns, result));
    TRY(describe(&task, spec, &link));
    struct streams streams;
    streams_open(&streams, &(struct stream_ends){.input_fd = -1, .output_fds = {-1, -1}}, 64 * KIB);
    int status = task_run(&task, &link, &streams);
    streams_close(&streams, spec->cancel_fd, result);
    if (status < 0 || !spec->has_network)
        return status;
    return link_send(&network, FRAME_TUNNEL_FINISH, NULL, 0) ?: link_expect(&network, FRAME_DONE);
}
