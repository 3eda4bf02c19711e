#include "mayfly/policy/description.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "mayfly/plan/timeouts.h"
#include "mayfly/policy/bounds.h"
#include "mayfly/sandbox/origin.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

/* Past these, a file is known by its digest alone. */
#define MAX_BINARY_SHOWN (4 * KIB)
#define MAX_SHOWN (16 * MIB)

/* Failures are gathered in `status`, since any of a few dozen steps can only run out of memory. */
struct builder {
    json_t *object;
    int status;
};

static void put(struct builder *builder, const char *key, json_t *value)
{
    builder->status |= json_object_set_new(builder->object, key, value);
}

static void append(struct builder *builder, json_t *value)
{
    builder->status |= json_array_append_new(builder->object, value);
}

static json_t *finish(struct builder *builder)
{
    if (builder->status == 0)
        return builder->object;
    json_decref(builder->object);
    return NULL;
}

static json_t *exact(const char *data, size_t size)
{
    return text_is_utf8(data, size) ? json_text(data, size)
                                    : json_pack("{s:o}", "base64", json_base64(data, size));
}

static void put_text(struct builder *builder, const char *key, const char *text)
{
    if (text)
        put(builder, key, exact(text, strlen(text)));
}

static void put_bytes(struct builder *builder, const char *key, const struct bytes *bytes)
{
    if (bytes->size > 0)
        put(builder, key, exact(bytes->data, bytes->size));
}

static void put_flag(struct builder *builder, const char *key, bool flag)
{
    if (flag)
        put(builder, key, json_true());
}

static void put_texts(struct builder *builder, const char *key, const struct texts *texts)
{
    if (texts->count == 0)
        return;
    struct builder list = {json_array(), 0};
    for (size_t i = 0; i < texts->count; i++)
        append(&list, exact(texts->items[i], strlen(texts->items[i])));
    put(builder, key, finish(&list));
}

static struct digest digest_bytes(const struct bytes *bytes)
{
    crypto_hash_sha256_state hash;
    crypto_hash_sha256_init(&hash);
    crypto_hash_sha256_update(&hash, (const unsigned char *)bytes->data, bytes->size);
    return digest_finish(&hash);
}

static json_t *describe_file(const struct listed_file *file, uint64_t *room)
{
    const struct bytes *content = &file->content;
    struct builder builder = {json_object(), 0};
    put_text(&builder, "path", file->path);
    put_text(&builder, "type",
             S_ISDIR(file->mode)   ? "folder"
             : S_ISLNK(file->mode) ? "link"
                                   : "file");
    put(&builder, "mode", json_sprintf("%03o", file->mode & 0777));
    if (S_ISDIR(file->mode))
        return finish(&builder);
    put(&builder, "size_bytes", json_integer((json_int_t)content->size));
    put_text(&builder, "digest", digest_bytes(content).text);
    bool is_shown = content->size <= *room && (content->size <= MAX_BINARY_SHOWN ||
                                               !memchr(content->data, '\0', content->size));
    put_flag(&builder, "content_not_shown", !is_shown);
    if (is_shown) {
        *room -= content->size;
        put_bytes(&builder, "content", content);
    }
    return finish(&builder);
}

static json_t *describe_files(const struct file_list *files)
{
    struct builder list = {json_array(), 0};
    uint64_t room = MAX_SHOWN;
    for (size_t i = 0; i < files->count; i++)
        append(&list, describe_file(&files->items[i], &room));
    return finish(&list);
}

static json_t *describe_case(const struct test_case *each)
{
    struct builder builder = {
        json_pack("{s:o, s:o}", "stdin", exact(each->input.data, each->input.size),
                  "expected_stdout", exact(each->expected.data ?: "", each->expected.size)),
        0};
    put_text(&builder, "name", each->name);
    put_bytes(&builder, "args", &each->args_json);
    put_bytes(&builder, "expected", &each->expected_json);
    if (each->timeout_ns)
        put(&builder, "timeout_ms", json_integer(each->timeout_ns / NS_PER_MS));
    if (each->files.count > 0)
        put(&builder, "files", describe_files(&each->files));
    return finish(&builder);
}

static json_t *describe_cases(const struct cases *cases)
{
    struct builder list = {json_array(), 0};
    for (size_t i = 0; i < cases->count; i++)
        append(&list, describe_case(&cases->items[i]));
    return finish(&list);
}

static void put_judge(struct builder *outer, const char *key, const struct job *judge)
{
    if (!judge)
        return;
    struct builder builder = {json_object(), 0};
    put_text(&builder, "lang", judge->lang);
    put_text(&builder, "image", judge->image);
    put_texts(&builder, "compile_args", &judge->compile_args);
    put_texts(&builder, "args", &judge->args);
    put_bytes(&builder, "code", &judge->code);
    if (judge->inputs.count > 0)
        put(&builder, "files", describe_files(&judge->inputs));
    put(outer, key, finish(&builder));
}

static json_t *describe_ports(const struct published_ports *ports)
{
    struct builder list = {json_array(), 0};
    for (size_t i = 0; i < ports->count; i++)
        append(&list, json_sprintf("%u:%u", ports->items[i].host, ports->items[i].guest));
    return finish(&list);
}

static json_t *milliseconds(int64_t ns)
{
    return ns ? json_integer((ns + NS_PER_MS - 1) / NS_PER_MS) : json_null();
}

json_t *description_of_limits(const struct limits *limits)
{
    return json_pack(
        "{s:I, s:I, s:o, s:o, s:I, s:I, s:I, s:b}", "memory_bytes",
        (json_int_t)limits->memory_bytes, "cpus", (json_int_t)limits->cpus, "timeout_ms",
        milliseconds(limits->timeout_ns), "cpu_time_ms", milliseconds(limits->cpu_time_ns),
        "disk_bytes", (json_int_t)limits->disk_bytes, "pids", (json_int_t)limits->pids,
        "max_output_bytes", (json_int_t)limits->output_bytes, "read_only", limits->read_only);
}

static void put_setting(struct builder *builder, const struct job *job, const struct plan *plan)
{
    put_text(builder, "isolation", plan->level->name);
    put_text(builder, "image", plan->image_name);
    put_text(builder, "image_hash", plan->image.digest);
    put_text(builder, "sandbox", job->sandbox);
    put_text(builder, "from", job->from);
    /* A snapshot's name can be given to another. */
    struct stat saved;
    if (job->from && fstat(plan->origin->frozen.fds[FROZEN_STATE], &saved) == 0)
        put(builder, "from_saved_at",
            json_sprintf("%jd.%09ld", (intmax_t)saved.st_mtim.tv_sec, saved.st_mtim.tv_nsec));
    put_text(builder, "user", plan->task.user);
    put_text(builder, "workdir", plan->task.workdir);
    struct limits limits = plan->task.limits;
    if (job->detach)
        limits.timeout_ns = plan->task.detached_ns;
    put(builder, "limits", description_of_limits(&limits));
    if (plan->compiles)
        put(builder, "compile_limits", description_of_limits(&plan->compile.limits));
    put(builder, "network", json_boolean(plan->has_network));
    put_texts(builder, "allow", plan->allow);
    put_texts(builder, "mounts", plan->mounts);
    if (plan->has_network && !job->has_card) {
        struct network_caps caps = policy_traffic_caps(job, plan);
        put(builder, "max_connections", json_integer((json_int_t)caps.connections));
        put(builder, "max_transfer_bytes", json_integer((json_int_t)caps.bytes));
    }
    if (job->published.count > 0)
        put(builder, "publish", describe_ports(&job->published));
    if (job->port_is_private)
        put(builder, "service_port", json_integer(job->port.guest));
    else if (job->port.guest)
        put(builder, "publish", describe_ports(&(struct published_ports){{job->port}, 1}));
    if (plan->has_network && plan->secrets->count > 0)
        put(builder, "secrets", secrets_describe(plan->secrets));
    if (plan->has_network && upstream_proxy_is_set(&job->upstream))
        put_text(builder, "upstream_proxy", destination_format(&job->upstream.server).text);
    put_flag(builder, "terminal", job_has_terminal(job));
    put_flag(builder, "detach", job->detach);
    put_flag(builder, "keep", job->keep);
    put_text(builder, "context", job->context);
    put_flag(builder, "ipython", job->ipython != IPYTHON_BY_IMAGE);
    put_text(builder, "file_action", job->file_action);
    put_flag(builder, "cold", job->cold);
}

static void put_timeouts(struct builder *builder, const struct candidate *candidate)
{
    struct timeouts timeouts = timeouts_for(candidate->plan, candidate->timeouts);
    put(builder, "idle_timeout_ms", milliseconds(timeouts.idle_ns));
    put(builder, "lifetime_ms", milliseconds(timeouts.lifetime_ns));
    put_flag(builder, "pauses", timeouts_pause_by_themselves(&timeouts));
    put_texts(builder, "labels", &candidate->job->labels);
}

/* A call to the kept interpreter has its own variables in its request, and not in its task. */
static void put_env(struct builder *builder, const struct job *job, const struct plan *plan)
{
    CLEANUP(texts_free) struct texts env = {0};
    builder->status |= texts_add_all(&env, &plan->task.env);
    for (size_t i = 0; job->keep && i < job->env.count; i++)
        builder->status |= texts_assign(&env, job->env.items[i]);
    put_texts(builder, "env", &env);
}

json_t *description_make(const struct candidate *candidate)
{
    const struct job *job = candidate->job;
    const struct plan *plan = candidate->plan;
    struct builder builder = {json_object(), 0};
    put_text(&builder, "operation", operation_names[candidate->operation]);
    put_text(&builder, "tenant", job_tenant(job));
    put_setting(&builder, job, plan);
    if (candidate->timeouts)
        put_timeouts(&builder, candidate);
    put_env(&builder, job, plan);
    put_text(&builder, "lang", plan->source.language.name);
    put_text(&builder, "code_name", job->code_name);
    put_texts(&builder, "compile_args", &job->compile_args);
    put_texts(&builder, job->code.data ? "args" : "command", candidate_words(candidate));
    put_bytes(&builder, "code", candidate_code(candidate));
    put_bytes(&builder, "test", &job->test);
    put_bytes(&builder, "stdin", &job->input);
    put_flag(&builder, "streamed_stdin", candidate->streamed_stdin);
    put_text(&builder, "function", job->function);
    put_flag(&builder, "as_module", job->as_module);
    put_judge(&builder, "checker", job->checker.job);
    put_judge(&builder, "interactor", job->interactor.job);
    put_text(&builder, "cases_from", job->cases.folder);
    if (job->cases.count > 0 && !job->cases.folder)
        put(&builder, "cases", describe_cases(&job->cases));
    if (job->inputs.count > 0)
        put(&builder, "files", describe_files(&job->inputs));
    put_texts(&builder, "fetch", &job->fetch);
    return finish(&builder);
}

static int hash_piece(const char *data, size_t size, void *hash)
{
    return crypto_hash_sha256_update(hash, (const unsigned char *)data, size);
}

int description_digest(const json_t *description, struct digest *digest)
{
    crypto_hash_sha256_state hash;
    crypto_hash_sha256_init(&hash);
    if (!description || json_dump_callback(description, hash_piece, &hash, JSON_COMPACT) < 0)
        return -ENOMEM;
    *digest = digest_finish(&hash);
    return 0;
}
