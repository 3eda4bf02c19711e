#include "mayfly/plan/plan.h"

#include <string.h>

#include "mayfly/image/lookup.h"
#include "mayfly/job/variables.h"
#include "mayfly/plan/keep.h"
#include "mayfly/plan/mounts.h"
#include "mayfly/sandbox/lasting_network.h"
#include "mayfly/sandbox/origin.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

#define DEFAULT_PATH "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

#define MIN_JUDGE_MEMORY (512 * MIB)

/* They are in a sandbox's record, which each call on that sandbox reads. */
#define MAX_KEPT_ENV_BYTES MIB
#define MAX_KEPT_VARIABLES 8192

/* As in Docker: the job's command takes the place of CMD, and follows ENTRYPOINT. */
static int add_image_command(struct plan *plan, const struct job *job, struct error *error)
{
    const struct image *image = &plan->image;
    struct texts *argv = &plan->task.argv;
    bool is_given = job->command.count > 0 || job->args.count > 0 || job->no_entrypoint;
    if (!job->no_entrypoint)
        TRY(texts_add_all(argv, &image->entrypoint));
    /* What an image's own command names, it names from the root unless WORKDIR says otherwise. */
    if ((argv->count > 0 || !is_given) && !job->workdir && !image->has_workdir)
        plan->task.workdir = "/";
    TRY(texts_add_all(argv, is_given ? &job->command : &image->cmd));
    if (argv->count == 0)
        return fail(error, EINVAL, "nothing to run: give a FILE, -c CODE or -- COMMAND");
    return 0;
}

/* The proxy's variables win over an image's, but not over those that a user has set, which an
 * origin's image has among its own. */
static int merge_env(struct plan *plan, const struct job *job, bool with_proxy)
{
    struct texts *env = &plan->task.env;
    const struct image *image = &plan->image;
    TRY(texts_add(env, DEFAULT_PATH));
    if (job_has_terminal(job))
        TRY(texts_add(env, "TERM=xterm"));
    if (with_proxy && plan->origin)
        TRY(variables_for_proxy(env));
    for (size_t i = 0; i < image->env.count; i++)
        TRY(texts_assign(env, image->env.items[i]));
    if (with_proxy && !plan->origin)
        TRY(variables_for_proxy(env));
    if (with_proxy)
        TRY(variables_for_trust(env, plan->secrets));
    /* The kept interpreter outlives the job, and gets its variables with the call. */
    for (size_t i = 0; !job->keep && i < job->env.count; i++)
        TRY(texts_assign(env, job->env.items[i]));
    return with_proxy ? variables_for_secrets(env, plan->secrets) : 0;
}

static int plan_compile(struct plan *plan, const struct job *job)
{
    const struct task *task = &plan->task;
    plan->compile.env = task->env;
    plan->compile.user = task->user;
    plan->compile.workdir = JOB_FOLDER;
    plan->compile.temporary_files[0] = task->temporary_files[0];
    return source_add_command(&plan->compile.argv, plan->source.language.compile, &plan->source,
                              job, JOB_FOLDER);
}

static int plan_source(struct plan *plan, const struct job *job)
{
    struct task *task = &plan->task;
    const struct source *source = &plan->source;
    /* SandboxFusion raises the stack only with the limit on memory, but for every language. */
    bool has_large_stack = job->as_fusion ? job->limits.memory_bytes > 0 : source->program != NULL;
    task->flags |= has_large_stack               ? START_LARGE_STACK
                   : mounts_disturb_runner(plan) ? 0
                                                 : START_USE_RUNNER;
    task->lacks_out = plan->compile.lacks_out = job->as_fusion;
    task->memory_variable = plan->compile.memory_variable =
        source->language.needs_memory_variable ? MEMORY_VARIABLE : NULL;
    if (job->sandbox) {
        task->temporary_files[0] = source->file.path;
        task->temporary_files[1] = source->program;
    }
    const char *harnessed[] = {source->language.run[0], source->harness.path, WORD_SOURCE, NULL};
    TRY(source_add_command(&task->argv, source->harness.path ? harnessed : source->language.run,
                           source, job, task->workdir));
    return source->program ? plan_compile(plan, job) : 0;
}

static struct limits compiler_limits(const struct limits *limits, const struct job *job)
{
    const struct limits asked = {
        .memory_bytes = MAX(limits->memory_bytes, MIN_COMPILER_MEMORY),
        .cpus = limits->cpus,
        .timeout_ns = job->compile_timeout_ns,
        .disk_bytes = limits->disk_bytes,
        .read_only = limits->read_only,
    };
    return limits_with_defaults(&asked, true);
}

/* Follows the choice of a language. */
static int plan_limits(struct plan *plan, const struct job *job, const struct places *places,
                       bool captured, struct error *error)
{
    if (job->sandbox || job->from)
        TRY(origin_open(&plan->origin, job, places, error));
    plan->task.limits =
        limits_with_defaults(plan->origin ? &plan->origin->limits : &job->limits, captured);
    if (job_has_judge(job))
        plan->judge_memory_bytes = MAX(plan->task.limits.memory_bytes, MIN_JUDGE_MEMORY);
    plan->has_interactor = job->interactor.job;
    /* The answers in a folder may be of any size, and a right one must fit. */
    if (!job->limits.output_bytes && job->cases.folder)
        plan->task.limits.output_bytes =
            MAX(plan->task.limits.output_bytes, 2 * job->cases.largest_answer);
    plan->compiles = job->code.data && plan->source.language.compile[0];
    if (plan->compiles)
        plan->compile.limits = compiler_limits(&plan->task.limits, job);
    return 0;
}

static const char *last_path_of(const struct texts *env, const char *otherwise)
{
    for (size_t i = env->count; i > 0; i--)
        if (strncmp(env->items[i - 1], "PATH=", strlen("PATH=")) == 0)
            return env->items[i - 1];
    return otherwise;
}

/* A program that is named by a relative path comes with the job's files. */
static bool image_suits_language(const struct plan *plan, const struct job *job)
{
    const struct language *language = &plan->source.language;
    const char *program = language->program ?: language->compile[0] ?: language->run[0];
    if (!program || (program[0] != '/' && strpbrk(program, "/{")))
        return true;
    const char *path = last_path_of(&job->env, last_path_of(&plan->image.env, DEFAULT_PATH));
    return image_has_program(&plan->image, path + strlen("PATH="), program);
}

static int choose_image(struct plan *plan, const struct job *job, const struct places *places,
                        struct error *error)
{
    if (!plan->origin) {
        const char *usual = plan->source.language.image ?: DEFAULT_IMAGE;
        plan->image_name = job->image ?: usual;
        TRY(image_find(&plan->image, places, job->tenant, plan->image_name, error));
        if (!job->image_is_default || image_suits_language(plan, job))
            return 0;
        image_free(&plan->image);
        plan->image_name = usual;
        return image_find(&plan->image, places, job->tenant, usual, error);
    }
    plan->level = plan->origin->level;
    plan->image_name = plan->origin->record.setup.image;
    return origin_describe_image(plan->origin, &plan->image);
}

static int plan_setting(struct plan *plan, const struct job *job, const struct places *places,
                        bool captured, struct error *error)
{
    TRY(plan_limits(plan, job, places, captured, error));
    TRY(choose_image(plan, job, places, error));
    struct task *task = &plan->task;
    task->user = job->user ?: plan->image.user;
    task->workdir = job->workdir ?: plan->image.workdir;
    if (plan->origin)
        task->flags |= START_LASTING;
    TRY(mounts_plan(plan, job, places, error));
    const struct record *sandbox = job->sandbox ? &plan->origin->record : NULL;
    plan->allow = sandbox ? &sandbox->allow : &job->allow;
    plan->secrets = sandbox ? &sandbox->secrets : &job->secrets;
    TRY(secrets_check_env(plan->secrets, &job->env, error));
    bool had_network = sandbox && lasting_has_network(sandbox);
    plan->opens_network = sandbox ? job->port.guest && !had_network : job_has_network(job);
    plan->has_network = had_network || plan->opens_network;
    return sandbox ? lasting_network_check(sandbox, job, error) : job_check_network(job, error);
}

static const char *option_for_detaching(const struct job *job)
{
    return job->open_stdin       ? "--open-stdin"
           : job->window.rows    ? "--terminal-size"
           : job->await_follower ? "--await-follower"
                                 : NULL;
}

static int plan_detached(struct plan *plan, const struct job *job, struct error *error)
{
    struct task *task = &plan->task;
    if (job->terminal || job->limits.cpu_time_ns || option_for_detaching(job))
        TRY(record_check_agent(&plan->origin->record, "input, terminal or CPU limit for --detach",
                               error));
    task->flags |= START_DETACHED | (job->await_follower ? START_AWAITS_FOLLOWER : 0) |
                   (job->open_stdin ? START_OPEN_STDIN : 0) |
                   (job->input.size > 0 ? START_FED_STDIN : 0) |
                   (job_has_terminal(job) ? START_TERMINAL : 0);
    task->window = job->window.rows ? job->window : (struct frame_window){24, 80};
    task->detached_ns = job->limits.timeout_ns;
    /* What the host waits for is only the start. */
    task->limits.timeout_ns = limits_with_defaults(&(struct limits){0}, false).timeout_ns;
    return 0;
}

int plan_make_limits(struct plan *plan, const struct job *job, const struct places *places,
                     struct error *error)
{
    if (job->code.data)
        TRY(language_choose(&plan->source.language, job, job->code.data, error));
    return plan_limits(plan, job, places, true, error);
}

static size_t size_of(const struct texts *texts)
{
    size_t size = 0;
    for (size_t i = 0; i < texts->count; i++)
        size += strlen(texts->items[i]) + 1;
    return size;
}

/* What an earlier release let a sandbox or snapshot have is kept, but cannot grow. */
static int check_kept_env(const struct plan *plan, struct error *error)
{
    const struct texts *env = &plan->task.env;
    const struct texts *inherited = plan->origin ? &plan->image.env : &(struct texts){0};
    if (size_of(env) <= MAX(MAX_KEPT_ENV_BYTES, size_of(inherited)) &&
        env->count <= MAX(MAX_KEPT_VARIABLES, inherited->count))
        return 0;
    return fail(
        error, E2BIG,
        "\"env\": a sandbox keeps at most %d variables, of %s in all: put the rest in a file",
        MAX_KEPT_VARIABLES, format_size(MAX_KEPT_ENV_BYTES).text);
}

int plan_make_idle(struct plan *plan, const struct job *job, const struct places *places,
                   struct error *error)
{
    TRY(isolation_find(job->isolation, &plan->level, error));
    if (job->lang)
        TRY(language_choose(&plan->source.language, job, "", error));
    TRY(plan_setting(plan, job, places, false, error));
    /* These variables go into snapshots, which have no network. */
    TRY(merge_env(plan, job, false));
    return check_kept_env(plan, error);
}

int plan_make(struct plan *plan, const struct job *job, const struct places *places, bool captured,
              struct error *error)
{
    struct task *task = &plan->task;
    TRY(isolation_find(job->isolation, &plan->level, error));
    if (job->code.data)
        TRY(source_prepare(&plan->source, job, error));
    TRY(plan_setting(plan, job, places, captured, error));
    TRY(merge_env(plan, job, plan->has_network));
    if (!job->detach && option_for_detaching(job))
        return fail(error, EINVAL, "%s goes only with --detach", option_for_detaching(job));
    if (job->sandbox && job_has_judge(job))
        return fail(error, EINVAL,
                    "\"checker\" and \"interactor\" are not for a job in a lasting sandbox");
    if (job->quiet && !job->keep)
        return fail(error, EINVAL, "--no-echo goes only with --keep");
    if (job->keep)
        return keep_plan(plan, job, error);
    if (job->detach)
        TRY(plan_detached(plan, job, error));
    TRY(job->code.data ? plan_source(plan, job) : add_image_command(plan, job, error));
    return texts_add_all(&task->argv, &job->args);
}

enum verdict plan_verdict(int status)
{
    bool is_hosts = status == -ENOPKG || status == -EIO || status == -ENOSPC || status == -EDQUOT ||
                    status == -EROFS;
    return status == -ECANCELED ? VERDICT_CANCELLED : is_hosts ? VERDICT_ERROR : VERDICT_INVALID;
}

bool plan_has_sudo(const struct plan *plan)
{
    return plan->origin ? plan->origin->record.setup.has_sudo : image_has_sudo(&plan->image);
}

void plan_free(struct plan *plan)
{
    origin_free(plan->origin);
    image_free(&plan->image);
    texts_free(&plan->task.argv);
    texts_free(&plan->task.env);
    texts_free(&plan->compile.argv);
    source_free(&plan->source);
    *plan = (struct plan){0};
}
