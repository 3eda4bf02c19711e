#include "mayfly/fronts/mcp/command.h"

#include "mayfly/command/emulate.h"
#include "mayfly/command/options.h"
#include "mayfly/command/signals.h"
#include "mayfly/fronts/mcp/server.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

static int set_slots(void *field, const char *text, struct error *error)
{
    return parse_count(text, 1, MCP_MAX_CALLS, field, error);
}

static int set_sandboxes(void *field, const char *text, struct error *error)
{
    return parse_count(text, 0, MCP_MAX_SANDBOXES, field, error);
}

static int set_text_bytes(void *field, const char *text, struct error *error)
{
    uint64_t *bytes = field;
    TRY(parse_size(text, bytes, error));
    if (*bytes < KIB || *bytes > MIB)
        return fail(error, ERANGE, "%s is out of range: give from 1K to 1M", text);
    return 0;
}

static int refuse(void *field, const char *text, struct error *error)
{
    (void)field, (void)text;
    return fail(error, EINVAL, "that is for a single job: leave it out, or use `mayfly run`");
}

#define FIELD(name) offsetof(struct mcp_session, name)

static const struct setting mcp_settings[] = {
    {"jobs", 'j', NULL, "N", "calls at once; others wait (default: 4)", set_slots, FIELD(slots)},
    {"max-sandboxes", 0, NULL, "N", "lasting sandboxes at once (default: 4)", set_sandboxes,
     FIELD(max_sandboxes)},
    {"max-text", 0, NULL, "SIZE", "what a reply shows of a stream or file (default: 16K)",
     set_text_bytes, FIELD(text_bytes)},
    {"idle-timeout", 0, NULL, "TIME", "end a sandbox after so long unused (default: 24h)",
     set_duration, FIELD(timeouts.idle_ns)},
    {"lifetime", 0, NULL, "TIME", "end a sandbox after so long in any case (default: 24h)",
     set_duration, FIELD(timeouts.lifetime_ns)},
    {.option = "code", .letter = 'c', .set = refuse},
    {.option = "tty", .letter = 't', .set = refuse},
    {.option = "publish", .letter = 'p', .set = refuse},
    {.option = "keep", .set = refuse},
    {0},
};

static int prepare(const struct invocation *invocation, struct mcp_session *session,
                   struct error *error)
{
    const struct isolation *level;
    TRY(isolation_find(session->defaults.isolation, &level, error));
    if (level->needs_virtualization && emulate_is_needed(invocation))
        return fail(error, ENOTSUP,
                    "--emulate cannot serve `mcp`: use `--isolation gvisor`, or a host with "
                    "hardware virtualization");
    TRY(policy_load(&session->policy, error));
    TRY(mcp_session_find_ceilings(session, error));
    lasting_remove_orphans(session->places);
    struct quotas quotas = policy_quotas(&session->policy, session->defaults.tenant);
    session->slots = MIN(session->slots, quotas.running);
    session->max_sandboxes = MIN(session->max_sandboxes, quotas.sandboxes);
    return isolation_base(level)->check_host ? isolation_base(level)->check_host(error) : 0;
}

static int run(const struct invocation *invocation)
{
    CLEANUP(mcp_session_close)
    struct mcp_session session = {
        .places = &invocation->places,
        .timeouts.idle_ns = NS_PER_SECOND * 24 * 3600, /* people leave a conversation for hours */
        .slots = 4,
        .max_sandboxes = 4,
        .text_bytes = 16 * KIB,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    const struct option_group groups[] = {{mcp_settings, &session},
                                          {job_settings, &session.defaults},
                                          {policy_settings, &session.policy},
                                          {0}};
    struct error error;
    int status = options_read(invocation, groups, NULL, &error);
    status = status ?: prepare(invocation, &session, &error);
    if (status != 0)
        return status > 0 ? 0 : give_up(&error);
    AUTO_CLOSE int signals = signals_watch(&error);
    if (signals < 0 || mcp_serve(&session, signals, &error) < 0)
        return give_up(&error);
    int signal = signals_take(signals);
    return signal ? 128 + signal : 0;
}

const struct command mcp_command = {
    .name = "mcp",
    .summary = "Offer sandboxes to a model, over MCP on stdin and stdout",
    .usage = "[OPTIONS]",
    .example = "  mayfly mcp --memory 1G --timeout 30s --in data\n",
    .run = run,
};
