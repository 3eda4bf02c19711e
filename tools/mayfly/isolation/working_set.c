#include "mayfly/isolation/working_set.h"

#include <string.h>

#include "mayfly/agent/task.h"
#include "mayfly/agent/upload.h"
#include "mayfly/job/variables.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

struct runner_samples {
    const char *runner;
    char *command[2];
    char *scripts[WORKING_SET_IMPORTS + 1];
};

static struct runner_samples samples[] = {
    {"python",
     {"python3", JOB_FOLDER "/main.py"},
     {[WORKING_SET_SCRIPT] = "print(6 * 7)\n",
      [WORKING_SET_IMPORTS] = "import bisect, copy, dataclasses, datetime, functools, heapq, json\n"
                              "import math, random, string\n"
                              "from collections import Counter\n"
                              "from typing import List\n"
                              "def tally(words: List[str]) -> int:\n"
                              "    return len(Counter(words))\n"
                              "print(tally(['a', 'b']))\n"}},
    {"node", {"node", JOB_FOLDER "/main.js"}, {[WORKING_SET_SCRIPT] = "console.log(6 * 7)\n"}},
};

static struct runner_samples *samples_for(const struct image *image)
{
    for (size_t i = 0; image->runner && i < ARRAY_LENGTH(samples); i++)
        if (strcmp(samples[i].runner, image->runner) == 0)
            return &samples[i];
    return NULL;
}

unsigned working_set_count(const struct image *image)
{
    const struct runner_samples *found = samples_for(image);
    return 1 + (!found                                 ? WORKING_SET_COMMAND
                : !found->scripts[WORKING_SET_IMPORTS] ? WORKING_SET_SCRIPT
                                                       : WORKING_SET_IMPORTS);
}

enum working_set working_set_choose(const struct image *image, const struct sandbox *sandbox)
{
    const struct runner_samples *found = samples_for(image);
    if (!found || !sandbox->interpreter || strcmp(sandbox->interpreter, found->command[0]) != 0)
        return WORKING_SET_COMMAND;
    return sandbox->has_imports ? WORKING_SET_IMPORTS : WORKING_SET_SCRIPT;
}

static int describe(struct task *task, const struct sandbox_spec *spec, enum working_set kind,
                    struct link *link)
{
    static char *plain_command[] = {"true"};
    struct runner_samples *found = samples_for(spec->image);
    if (!found || kind == WORKING_SET_COMMAND) {
        task->argv = spec->container ? spec->image->cmd
                                     : (struct texts){.items = plain_command,
                                                      .count = ARRAY_LENGTH(plain_command)};
        return task_describe(task, link);
    }
    task->argv = (struct texts){.items = found->command, .count = ARRAY_LENGTH(found->command)};
    task->flags = START_USE_RUNNER;
    TRY(task_describe(task, link));
    const struct listed_file script = {
        .path = found->command[1],
        .content = {.data = found->scripts[kind], .size = strlen(found->scripts[kind])},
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

int working_set_touch(struct sandbox *sandbox, const struct sandbox_spec *spec,
                      enum working_set kind, int64_t timeout_ns, struct result *result)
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
    TRY(describe(&task, spec, kind, &link));
    struct streams streams;
    streams_open(&streams, &(struct stream_ends){.input_fd = -1, .output_fds = {-1, -1}}, 64 * KIB);
    int status = task_run(&task, &link, &streams);
    streams_close(&streams, spec->cancel_fd, result);
    if (status < 0 || !spec->has_network)
        return status;
    return link_send(&network, FRAME_TUNNEL_FINISH, NULL, 0) ?: link_expect(&network, FRAME_DONE);
}
