/* The options of a job, and the check that each value gets. */
#include <string.h>
#include <sys/stat.h>

#include "guest/protocol/frames.h"
#include "mayfly/common/places.h"
#include "mayfly/common/text.h"
#include "mayfly/job/job.h"
#include "mayfly/job/mount.h"
#include "vmm/api/monitor.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

static int set_size(uint64_t *field, const char *text, uint64_t min, uint64_t max,
                    struct error *error)
{
    uint64_t bytes;
    TRY(parse_size(text, &bytes, error));
    bool bare = text[strspn(text, "0123456789.")] == '\0';
    if (bytes < min && bare && bytes > 0)
        return fail(error, ERANGE, "%s means bytes, and the least is %s: did you mean %s%c?", text,
                    format_size(min).text, text, bytes * MIB < min ? 'G' : 'M');
    if (bytes < min || bytes > max)
        return fail(error, ERANGE, "%s is out of range: give from %s to %s", text,
                    format_size(min).text, format_size(max).text);
    *field = bytes;
    return 0;
}

static int set_memory(void *field, const char *text, struct error *error)
{
    return set_size(field, text, 8 * MIB, 32 * GIB, error);
}

static int set_disk(void *field, const char *text, struct error *error)
{
    return set_size(field, text, MIB, 256 * GIB, error);
}

static int set_output(void *field, const char *text, struct error *error)
{
    return set_size(field, text, 1, 1024 * GIB, error);
}

static int set_cpus(void *field, const char *text, struct error *error)
{
    return parse_count(text, 1, MONITOR_MAX_CPUS, field, error);
}

static int set_pids(void *field, const char *text, struct error *error)
{
    return parse_count(text, 1, 32768, field, error);
}

static int set_connections(void *field, const char *text, struct error *error)
{
    return parse_count(text, 1, 100000000, field, error);
}

static int set_image(void *whole, const char *text, struct error *error)
{
    struct job *job = whole;
    job->image_is_default = false;
    return set_text(&job->image, text, error);
}

static int set_allow(void *whole, const char *text, struct error *error)
{
    struct job *job = whole;
    return set_destination(&job->allow, text, error) ?: job_check_network(job, error);
}

static int set_upstream(void *whole, const char *text, struct error *error)
{
    struct job *job = whole;
    return upstream_proxy_parse(&job->upstream, text, error) ?: job_check_network(job, error);
}

static int set_secret(void *whole, const char *text, struct error *error)
{
    struct job *job = whole;
    TRY(secrets_add_option(&job->secrets, text, error));
    return secrets_allow(&job->secrets, &job->allow, error);
}

static int set_code(void *field, const char *text, struct error *error)
{
    bytes_free(field);
    return bytes_append_text(field, text) < 0 ? fail_errno(error, "cannot keep the code") : 0;
}

static int set_variable(void *field, const char *text, struct error *error)
{
    if (text[0] == '=' || !strchr(text, '='))
        return fail(error, EINVAL, "'%s' is not NAME=VALUE; nothing is taken from the host",
                    escaped(text).text);
    return texts_assign(field, text) < 0 ? fail_errno(error, "cannot keep the variable") : 0;
}

static int set_workdir(void *field, const char *text, struct error *error)
{
    struct path path;
    TRY(path_format(&path, error, "%s%s", text[0] == '/' ? "" : JOB_FOLDER "/", text));
    return set_text(field, text[0] ? path.text : text, error);
}

/* The last name in a path, whatever slashes follow it. */
static const char *last_name(const char *path, int *length)
{
    const char *end = path + strlen(path);
    while (end > path && end[-1] == '/')
        end--;
    const char *start = end;
    while (start > path && start[-1] != '/')
        start--;
    *length = (int)(end - start);
    return start;
}

static int choose_destination(const char *source, bool is_folder, const char *asked,
                              struct path *destination, struct error *error)
{
    const char *base = asked[0] == '/' ? "" : JOB_FOLDER "/";
    bool into_folder = !asked[0] || (!is_folder && asked[strlen(asked) - 1] == '/');
    int length = 0;
    const char *name = into_folder ? last_name(source, &length) : "";
    /* "." and ".." have no name of their own: what they hold goes straight into /job. */
    if (length <= 2 && strncmp(name, "..", (size_t)length) == 0)
        length = 0;
    TRY(path_format(destination, error, "%s%s%.*s", base, asked, length, name));
    for (size_t end = strlen(destination->text); end > 1 && destination->text[end - 1] == '/';)
        destination->text[--end] = '\0';
    return 0;
}

static int set_input(void *field, const char *text, struct error *error)
{
    AUTO_FREE char *source = strdup(text);
    if (!source)
        return fail_errno(error, "cannot keep the path");
    /* A path that exists is taken whole, even with a colon in it. */
    char *colon = access(source, F_OK) == 0 ? NULL : strrchr(source, ':');
    if (colon)
        *colon = '\0';
    struct stat status;
    if (stat(source, &status) < 0 || access(source, R_OK) < 0)
        return fail_errno(error, "cannot read %s", source);
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return fail(error, EINVAL, "%s is not a file or folder: pass a stream on stdin", source);
    struct path destination;
    TRY(choose_destination(source, S_ISDIR(status.st_mode), colon ? colon + 1 : "", &destination,
                           error));
    struct listed_file *input = file_list_add(field, destination.text);
    if (!input)
        return fail_errno(error, "cannot keep the path");
    input->host_path = TAKE(source);
    return 0;
}

#define FIELD(name) offsetof(struct job, name)

const struct setting job_settings[] = {
    {"code", 'c', NULL, "CODE", "run this code in place of a file", set_code, FIELD(code)},
    {"lang", 0, "lang", "LANG", "the language (default: by extension or #!)", set_text,
     FIELD(lang)},
    {"image", 0, "image", "NAME", "the root file system (default: by language, else python)",
     set_image, 0},
    {"in", 0, NULL, "PATH[:DEST]", "copy in a file or folder, under /job; repeatable", set_input,
     FIELD(inputs)},
    {"mount", 0, NULL, "HOSTDIR:GUESTDIR[:rw]", "share a folder, read-only unless rw; repeatable",
     set_mount, FIELD(mounts)},
    {"env", 'e', NULL, "NAME=VALUE", "set a variable; repeatable", set_variable, FIELD(env)},
    {"no-entrypoint", 0, NULL, NULL, "run COMMAND itself, not through the image's ENTRYPOINT",
     set_flag, FIELD(no_entrypoint)},
    {"workdir", 'w', "workdir", "DIR", "the current folder (default: /job)", set_workdir,
     FIELD(workdir)},
    {"user", 'u', "user", "USER[:GROUP]", "a name or number (default: 1000)", set_text,
     FIELD(user)},
    {"memory", 'm', "memory", "SIZE", "memory (default: 2G)", set_memory,
     FIELD(limits.memory_bytes)},
    {"cpus", 0, "cpus", "N", "processors (default: 1)", set_cpus, FIELD(limits.cpus)},
    {"timeout", 0, "timeout", "TIME", "time on the clock (default: 60s)", set_duration,
     FIELD(limits.timeout_ns)},
    {"cpu-time", 0, "cpu_time", "TIME", "processor time (default: no limit)", set_duration,
     FIELD(limits.cpu_time_ns)},
    {"disk", 0, "disk", "SIZE", "room for files (default: 1G)", set_disk, FIELD(limits.disk_bytes)},
    {"pids", 0, "pids", "N", "processes and threads (default: 512)", set_pids, FIELD(limits.pids)},
    {"max-output", 0, "max_output", "SIZE", "for each stream (default: 256M, or 16M if captured)",
     set_output, FIELD(limits.output_bytes)},
    {"read-only", 0, "read_only", NULL, "only /job and /tmp can be written", set_flag,
     FIELD(limits.read_only)},
    {"compile-arg", 0, NULL, "ARG", "one more argument for the compiler; repeatable", set_appended,
     FIELD(compile_args)},
    {"compile-timeout", 0, "compile_timeout", "TIME", "the compiler's own limit (default: 60s)",
     set_duration, FIELD(compile_timeout_ns)},
    {"tty", 't', NULL, NULL, "run on a terminal", set_flag, FIELD(terminal)},
    {"allow", 0, NULL, "HOST:PORT", "a destination, *.DOMAIN:PORT, *:PORT or *:*; repeatable",
     set_allow, 0},
    {"secret", 0, NULL, "NAME@HOST:PORT", "send the host's variable there, unseen; repeatable",
     set_secret, 0},
    {"upstream-proxy", 0, NULL, "URL", "an HTTP proxy (password: $" UPSTREAM_PASSWORD_VARIABLE ")",
     set_upstream, 0},
    {"publish", 'p', NULL, "HOSTPORT:PORT", "publish a port on the host's 127.0.0.1; repeatable",
     set_published_port, FIELD(published)},
    {"keep", 0, "keep", NULL, "keep Python's variables for the sandbox's next --keep", set_flag,
     FIELD(keep)},
    {"max-connections", 0, NULL, "N", "network connections in all (default: 10000)",
     set_connections, FIELD(network_caps.connections)},
    {"max-transfer", 0, NULL, "SIZE", "bytes through the network, both ways (default: 4G)",
     set_output, FIELD(network_caps.bytes)},
    {"isolation", 0, "isolation", "LEVEL", "(default: $MAYFLY_ISOLATION, else microvm)", set_text,
     FIELD(isolation)},
    {"tenant", 0, "tenant", "NAME", "whose job it is; tenants share no template", set_name,
     FIELD(tenant)},
    {"from", 0, "from", "SNAPSHOT", "start from a saved sandbox", set_text, FIELD(from)},
    {"cold", 0, NULL, NULL, "boot, with no template", set_flag, FIELD(cold)},
    {0},
};
