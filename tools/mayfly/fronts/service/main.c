/* mayfly-serve: `mayfly serve`, apart so that jobs need not load SQLite and libmicrohttpd. */
#include <malloc.h>
#include <sodium/core.h>

#include "mayfly/command/emulate.h"
#include "mayfly/command/options.h"
#include "mayfly/common/text.h"
#include "mayfly/fronts/service/daemon.h"
#include "mayfly/fronts/service/e2b/e2b.h"
#include "mayfly/fronts/service/log.h"
#include "mayfly/image/store.h"
#include "mayfly/job/case_folder.h"
#include "mayfly/run/capacity.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define DEFAULT_OVERCOMMIT 8

static int set_slots(void *field, const char *text, struct error *error)
{
    return parse_count(text, 1, MAX_SLOTS, field, error);
}

static int set_ready(void *field, const char *text, struct error *error)
{
    return parse_count(text, 0, MAX_READY_SANDBOXES, field, error);
}

static int set_host_memory(void *field, const char *text, struct error *error)
{
    TRY(parse_size(text, field, error));
    if (*(uint64_t *)field < 8 * MIB)
        return fail(error, ERANGE, "%s is too little for any job: give a unit, as in 16G", text);
    return 0;
}

static int set_overcommit(void *field, const char *text, struct error *error)
{
    return parse_count(text, 1, 1000, field, error);
}

static int set_domain(void *field, const char *text, struct error *error)
{
    if (text[strspn(text, DOMAIN_CHARACTERS)])
        return fail(error, EINVAL,
                    "give a name and perhaps a port, such as sandboxes.example.com:8443");
    return set_text(field, text, error);
}

static int set_url(void *field, const char *text, struct error *error)
{
    bool is_web = strncmp(text, "http://", 7) == 0 || strncmp(text, "https://", 8) == 0;
    if (!is_web || strchr(text, ' ') || strpbrk(text, "\r\n") || !text_is_utf8(text, strlen(text)))
        return fail(error, EINVAL, "give a URL that begins with http:// or https://");
    return set_text(field, text, error);
}

static int refuse_for_one_job(void *field, const char *text, struct error *error)
{
    (void)field, (void)text;
    return fail(error, EINVAL, "it is for one job, and cannot be a default of the service");
}

#define FIELD(name) offsetof(struct service_options, name)

static const struct setting service_settings[] = {
    {"socket", 0, NULL, "PATH", "a Unix socket (default: mayfly.sock in the state folder)",
     set_text, FIELD(socket_path)},
    {"listen", 0, NULL, "ADDR:PORT", "a TCP port, whose callers need tokens", set_text,
     FIELD(listen)},
    {"tls-cert", 0, NULL, "FILE", "a certificate chain in PEM, for --listen", set_text,
     FIELD(tls_cert)},
    {"tls-key", 0, NULL, "FILE", "its private key", set_text, FIELD(tls_key)},
    {"anonymous", 0, NULL, "TENANT", "let callers on loopback in with no token, as this tenant",
     set_name, FIELD(anonymous)},
    {"anonymous-remote", 0, NULL, NULL, "and callers from anywhere else", set_flag,
     FIELD(anonymous_remote)},
    {"host-name", 0, NULL, "NAME", "a DNS name that callers with no token use; repeatable",
     set_appended, FIELD(host_names)},
    {"notify", 0, NULL, "URL", "a chat webhook that is told of each held job", set_url,
     FIELD(notify)},
    {"public-url", 0, NULL, "URL", "where people reach the service, for those links", set_url,
     FIELD(public_url)},
    {"retention", 0, NULL, "TIME", "how long finished jobs are kept (default: 24h)", set_duration,
     FIELD(retention_ns)},
    {"jobs", 'j', NULL, "N", "jobs at once (default: what keeps the CPUs busy)", set_slots,
     FIELD(slots)},
    {"ready", 0, NULL, "N", "clones to keep started ahead of their jobs (default: 4)", set_ready,
     FIELD(ready)},
    {"host-memory", 0, NULL, "SIZE", "what memory limits may add up to (default: what is free)",
     set_host_memory, FIELD(memory_bytes)},
    {"overcommit", 0, NULL, "N",
     "a sandbox counts 1/N of its memory (default: 8; with --host-memory, 1)", set_overcommit,
     FIELD(overcommit)},
    {"e2b-domain", 0, NULL, "DOMAIN",
     "the wildcard DNS name for E2B's getHost (default: localhost)", set_domain, FIELD(e2b_domain)},
    {"e2b-public-ports", 0, NULL, NULL, "those hosts need no traffic token", set_flag,
     FIELD(e2b_public_ports)},
    {"drain-timeout", 0, NULL, "TIME", "how long SIGTERM waits for running jobs (default: 75s)",
     set_duration, FIELD(drain_ns)},
    {"client-timeout", 0, NULL, "TIME", "how long a client may stall (default: 60s)", set_duration,
     FIELD(client_timeout_ns)},
    {.option = "code", .letter = 'c', .set = refuse_for_one_job},
    {.option = "tty", .letter = 't', .set = refuse_for_one_job},
    {.option = "publish", .letter = 'p', .set = refuse_for_one_job},
    {.option = "keep", .set = refuse_for_one_job},
    {.option = "from", .set = refuse_for_one_job},
    {0},
};

static void options_free(struct service_options *options)
{
    job_free(&options->defaults);
    policy_free(&options->policy);
    free(options->socket_path);
    free(options->listen);
    free(options->tls_cert);
    free(options->tls_key);
    free(options->anonymous);
    free(options->e2b_domain);
    free(options->notify);
    free(options->public_url);
    texts_free(&options->host_names);
}

/* Tenants that come with a token may each have an image of that name, or get one later. */
static int check_default_image(const struct places *places, const struct service_options *options,
                               struct error *error)
{
    const char *name = options->defaults.image;
    const char *tenant = options->anonymous ?: options->defaults.tenant;
    if (!name || options->defaults.from || image_kind_of(places, tenant, name) != IMAGE_MISSING)
        return 0;
    if (!store_any_tenant_has(places, name))
        return fail_within(error, image_fail_missing(tenant, name, error), "--image");
    if (!options->anonymous)
        return 0;
    return fail(error, ENOENT,
                "--image: '%s' is another tenant's image, which the tenant '%s' cannot run: "
                "import or build it with --shared, or with --tenant %s",
                name, tenant, tenant);
}

static int check_options(const struct invocation *invocation, const struct service_options *options,
                         struct error *error)
{
    if (!options->tls_cert != !options->tls_key)
        return fail(error, EINVAL, "--tls-cert and --tls-key go together");
    if (options->tls_cert && !options->listen)
        return fail(error, EINVAL, "--tls-cert is for TCP: add --listen ADDR:PORT");
    if (options->anonymous_remote && !options->anonymous)
        return fail(error, EINVAL, "--anonymous-remote needs --anonymous TENANT");
    const struct isolation *level;
    TRY(isolation_find(options->defaults.isolation, &level, error));
    if (level->needs_virtualization && emulate_is_needed(invocation))
        return fail(error, ENOTSUP, "`serve` cannot run under --emulate: use --isolation gvisor");
    return check_default_image(&invocation->places, options, error);
}

static int serve(const struct invocation *invocation)
{
    CLEANUP(options_free)
    struct service_options options = {
        .retention_ns = 24 * 3600 * NS_PER_SECOND,
        .ready = 4,
        .drain_ns = 75 * NS_PER_SECOND,
        .client_timeout_ns = 60 * NS_PER_SECOND,
    };
    const struct option_group groups[] = {{service_settings, &options},
                                          {job_settings, &options.defaults},
                                          {cases_root_settings, &options.defaults},
                                          {policy_settings, &options.policy},
                                          {0}};
    struct error error;
    int status = options_read(invocation, groups, NULL, &error);
    if (status > 0)
        return 0;
    options.defaults.cases_are_per_tenant = true;
    options.overcommit = options.overcommit ?: options.memory_bytes ? 1 : DEFAULT_OVERCOMMIT;
    if (status < 0 || check_options(invocation, &options, &error) < 0 ||
        daemon_run(&options, &invocation->places, &error) < 0)
        return give_up(&error);
    log_event("info", "stopped", NULL);
    return 0;
}

int main(int argc, char **argv)
{
    /* Otherwise each burst of threads or of large bodies leaves the process larger for good. */
    mallopt(M_ARENA_MAX, 4);
    mallopt(M_MMAP_THRESHOLD, 256 * KIB);
    json_object_seed(0);
    if (sodium_init() < 0)
        return give_up(&(struct error){"cannot start libsodium"});
    struct command command = serve_command;
    command.usage = "[--socket PATH] [--listen ADDR:PORT] [OPTIONS]";
    command.example = "  mayfly serve --listen 127.0.0.1:8080 --policy policy.json --memory 512M\n";
    command.run = serve;
    return command_finish(command_run_handed_over(&command, argv + MIN(argc, 1)));
}
