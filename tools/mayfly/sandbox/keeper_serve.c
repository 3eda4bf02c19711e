/* A keeper's loop. Functions here return a negative number when the sandbox is to end, and leave
 * the reason in the keeper's result. */
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "mayfly/audit/audit.h"
#include "mayfly/sandbox/keeper.h"
#include "mayfly/sandbox/meter.h"
#include "mayfly/sandbox/paused.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

/* There is room for more connections than streams, so that a full sandbox can be removed. */
#define MAX_STREAMS 100
#define MAX_FOLLOWING_STREAMS 90 /* or no signal could end what they wait for */
#define MAX_CLIENTS 256

#define REHOLD_NS (10 * NS_PER_SECOND)
#define METER_EVERY_NS (10 * NS_PER_SECOND)

/* A guest cannot answer while it is being saved, so for this long it is not blamed for that. */
#define AFTER_FREEZE_NS (10 * NS_PER_SECOND)

enum {
    WATCH_STOP,
    WATCH_OWNER,
    WATCH_AGENT,
    WATCH_LISTENER,
    WATCH_CLIENTS,
};

struct keeper_loop {
    struct keeper *keeper;
    struct pollfd watched[WATCH_CLIENTS + MAX_CLIENTS];
    bool is_lease[MAX_CLIENTS];
    size_t client_count;
    int ended_by; /* the client that gets an answer once the sandbox is gone, or -1 */
    int64_t started_ns;
    int64_t busy_ns;   /* when a client last left, or a port was last used */
    int64_t held_ns;   /* when the link was last opened anew, or 0 */
    int64_t frozen_ns; /* when the guest was last saved, or 0 */
    struct meter meter;
};

static void hand_out_stream(struct keeper_loop *loop, int client, const char *ceiling,
                            size_t max_streams)
{
    struct sandbox *sandbox = &loop->keeper->sandbox;
    struct cpu_budget *budget = &loop->keeper->budget;
    size_t calls = 0;
    for (size_t i = 0; i < loop->client_count; i++)
        calls += !loop->is_lease[i];
    if (ceiling[0])
        budget->limit_ns = MAX(strtoll(ceiling, NULL, 10), 0);
    cpu_budget_grant(budget, sandbox, calls, strstr(ceiling, WIRE_DETACHES));
    struct result result = {0};
    if (calls > max_streams)
        result_fail(&result, VERDICT_ERROR,
                    "the sandbox is serving %zu commands, followers and watches already: end one",
                    max_streams);
    AUTO_CLOSE int stream =
        calls > max_streams ? WIRE_IS_FULL : sandbox->level->connect(sandbox, &result);
    if (stream < 0)
        wire_send_failure(client, stream, &result);
    else
        wire_send(client, WIRE_ANSWER, NULL, stream);
}

static int freeze(struct keeper_loop *loop, int client, int fd)
{
    struct keeper *keeper = loop->keeper;
    struct sandbox *sandbox = &keeper->sandbox;
    TRY(keeper_sync(keeper));
    struct result result = {0};
    CLEANUP(frozen_close) struct frozen frozen = FROZEN_NONE;
    int status = sandbox->level->freeze(sandbox, fd, false, &frozen, &result);
    loop->frozen_ns = monotonic_ns();
    cpu_budget_forgive(&keeper->budget);
    if (status < 0)
        wire_send_failure(client, status, &result);
    else
        wire_send_frozen(client, WIRE_ANSWER, &frozen);
    return 0;
}

static void refuse(int client, const char *cause)
{
    struct result result = {0};
    wire_send_failure(client, result_fail(&result, VERDICT_INVALID, "%s", cause), &result);
}

static int64_t age_ns(const struct keeper_loop *loop)
{
    return loop->keeper->record.spent_ns + monotonic_ns() - loop->started_ns;
}

static void record_action(const struct keeper *keeper, const char *action, const char *cause)
{
    const struct record *record = &keeper->record;
    const struct audit_subject subject = {.places = &keeper->places,
                                          .tenant = record->setup.tenant};
    audit_removal(&subject, action, json_pack("{ss ss}", "sandbox", record->id.text, "by", cause));
}

/* Returns 0 if the sandbox runs on, with the reason in `refusal`. */
static int try_to_pause(struct keeper_loop *loop, struct result *refusal)
{
    struct keeper *keeper = loop->keeper;
    if (result_blame(refusal, VERDICT_INVALID,
                     paused_check(keeper->sandbox.level, &keeper->credentials, &refusal->message)) <
        0)
        return 0;
    TRY(keeper_sync(keeper));
    int status = keeper_pause(keeper, age_ns(loop), refusal);
    loop->frozen_ns = loop->busy_ns = monotonic_ns();
    cpu_budget_forgive(&keeper->budget);
    refusal->os_error = -status;
    if (status < 0)
        return 0;
    result_fail(&keeper->result, VERDICT_CANCELLED, "the sandbox was paused");
    return WIRE_WAS_PAUSED;
}

static int pause_for_client(struct keeper_loop *loop, int client)
{
    struct result refusal = {0};
    int status = try_to_pause(loop, &refusal);
    if (status == WIRE_WAS_PAUSED)
        loop->ended_by = client;
    else if (status == 0)
        wire_send_failure(client, -refusal.os_error ?: -ENOTSUP, &refusal);
    return status;
}

static int pause_unasked(struct keeper_loop *loop, const char *cause)
{
    int status = try_to_pause(loop, &(struct result){0});
    record_action(loop->keeper, status == WIRE_WAS_PAUSED ? "pause" : "pause_failed", cause);
    return status;
}

static void extend(struct keeper_loop *loop, int client, const char *text)
{
    struct timeouts *timeouts = &loop->keeper->record.timeouts;
    int64_t left_ns = MAX(strtoll(text, NULL, 10), 0), spent_ns = age_ns(loop);
    timeouts->lifetime_ns = spent_ns + MIN(left_ns, INT64_MAX - spent_ns);
    if (timeouts->on_idle != ON_IDLE_PAUSE)
        timeouts->idle_ns = MAX(timeouts->idle_ns, left_ns);
    struct result result = {0};
    int status = keeper_write_record(loop->keeper, &result.message);
    if (status < 0)
        wire_send_failure(client, status, &result);
    else
        wire_send(client, WIRE_ANSWER, NULL, -1);
}

/* Returns 1 if the client has left. */
static int serve_client(struct keeper_loop *loop, size_t index)
{
    int client = loop->watched[WATCH_CLIENTS + index].fd;
    struct result *ending = &loop->keeper->result;
    struct wire_message request;
    CLEANUP(frozen_close) struct frozen files = FROZEN_NONE;
    int status = wire_receive(client, &request, &files);
    if (status < 0)
        return status != -EAGAIN;
    loop->is_lease[index] = request.type == WIRE_LEASE;
    if (request.type != WIRE_LEASE)
        keeper_retire_paused_files(loop->keeper);

    if (request.type == WIRE_CONNECT || request.type == WIRE_FOLLOW) {
        hand_out_stream(loop, client, request.text,
                        request.type == WIRE_FOLLOW ? MAX_FOLLOWING_STREAMS : MAX_STREAMS);
    } else if (request.type == WIRE_LEASE) {
        wire_send(client, WIRE_ANSWER, NULL, -1);
    } else if (request.type == WIRE_PAUSE) {
        return pause_for_client(loop, client);
    } else if (request.type == WIRE_EXTEND) {
        extend(loop, client, request.text);
    } else if (request.type == WIRE_FREEZE && loop->keeper->sandbox.level->freeze) {
        return freeze(loop, client, files.fds[0]);
    } else if (request.type == WIRE_TRAFFIC) {
        keeper_answer_traffic(loop->keeper, client);
    } else if (request.type == WIRE_CREDENTIALS) {
        keeper_answer_credentials(loop->keeper, client);
    } else if (request.type == WIRE_PORT) {
        keeper_answer_port(loop->keeper, client, request.text);
    } else if (request.type == WIRE_DIAL) {
        keeper_answer_dial(loop->keeper, client, request.text);
    } else if (request.type == WIRE_REMOVE) {
        loop->ended_by = client;
        return result_fail(ending, VERDICT_CANCELLED, "the sandbox was removed");
    } else if (request.type != WIRE_CONDEMN) {
        refuse(client, "this sandbox is from a release that cannot do that: create another");
    } else if (loop->frozen_ns && monotonic_ns() - loop->frozen_ns < AFTER_FREEZE_NS) {
        refuse(client, "the sandbox was being saved");
    } else {
        loop->ended_by = client;
        return result_fail(ending, VERDICT_CRASHED,
                           "the sandbox was destroyed, since it did not end another of its jobs");
    }
    return 0;
}

static int serve_clients(struct keeper_loop *loop)
{
    struct pollfd *clients = &loop->watched[WATCH_CLIENTS];
    for (size_t i = loop->client_count; i-- > 0;) {
        int left = clients[i].revents ? serve_client(loop, i) : 0;
        TRY(left);
        if (left) {
            close(clients[i].fd);
            clients[i] = clients[--loop->client_count];
            loop->is_lease[i] = loop->is_lease[loop->client_count];
            loop->busy_ns = monotonic_ns();
        }
    }
    return 0;
}

static bool accept_client(struct keeper_loop *loop)
{
    int client = loop->client_count < MAX_CLIENTS
                     ? accept4(loop->keeper->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)
                     : -1;
    if (client < 0)
        return false;
    loop->is_lease[loop->client_count] = false;
    /* Its request has most likely come already. */
    loop->watched[WATCH_CLIENTS + loop->client_count++] =
        (struct pollfd){.fd = client, .events = POLLIN, .revents = POLLIN};
    return true;
}

/* A job may have killed just the process at the link's other end, so ask once more. */
static int check_agent(struct keeper_loop *loop)
{
    struct keeper *keeper = loop->keeper;
    int64_t now = monotonic_ns();
    if (loop->held_ns && now - loop->held_ns < NS_PER_SECOND)
        return keeper->sandbox.level->explain_end(&keeper->sandbox, &keeper->result);
    loop->held_ns = now;
    return keeper_hold(keeper, -1, REHOLD_NS);
}

/* Nobody may be there to be told, so it also goes into the audit log. */
static int end_for_cpu_time(struct keeper *keeper)
{
    const struct record *record = &keeper->record;
    const struct audit_subject subject = {
        .places = &keeper->places, .tenant = record->setup.tenant, .job_id = record->id.text};
    audit_write(&subject, "limit", json_pack("{ss}", "limit", "cpu_time"), &(struct error){0});
    return result_fail(
        &keeper->result, VERDICT_CPU_LIMIT,
        "the sandbox was destroyed, since what ran in it went far past the %s of CPU "
        "time that a job may have (max_cpu_time)",
        format_duration(keeper->budget.limit_ns).text);
}

/* Returns a timeout for poll. */
static int check_timeouts(struct keeper_loop *loop)
{
    struct keeper *keeper = loop->keeper;
    const struct timeouts *timeouts = &keeper->record.timeouts;
    int64_t port_used_ns = keeper->network ? network_port_used_ns(keeper->network) : 0;
    loop->busy_ns = MAX(loop->busy_ns, port_used_ns);
    int64_t now = monotonic_ns();
    int64_t life_left = timeouts->lifetime_ns - age_ns(loop);
    int64_t idle_left = loop->client_count ? INT64_MAX : timeouts->idle_ns - (now - loop->busy_ns);
    int64_t meter_left = METER_EVERY_NS - (now - loop->meter.taken_ns);
    if (life_left <= 0 && timeouts->pauses_at_end)
        TRY(pause_unasked(loop, "lifetime"));
    if (life_left <= 0)
        return result_fail(&keeper->result, VERDICT_TIMEOUT,
                           "the sandbox reached the end of its lifetime of %s (--lifetime)",
                           format_duration(timeouts->lifetime_ns).text);
    /* If it cannot pause, it runs on, and tries again once it has been idle as long again. */
    if (idle_left <= 0 && timeouts->on_idle == ON_IDLE_PAUSE)
        return pause_unasked(loop, "idle_timeout");
    if (idle_left <= 0)
        return result_fail(&keeper->result, VERDICT_INVALID,
                           "the sandbox has ended, after %s with nothing to do (--idle-timeout)",
                           format_duration(timeouts->idle_ns).text);
    int64_t check_left = cpu_budget_check(&keeper->budget, &keeper->sandbox);
    if (check_left < 0)
        return end_for_cpu_time(keeper);
    return poll_timeout_until(now + MIN(MIN(life_left, idle_left), MIN(meter_left, check_left)));
}

static void take_meter(struct keeper_loop *loop)
{
    struct keeper *keeper = loop->keeper;
    meter_take(&loop->meter, &keeper->places, &keeper->record, &keeper->sandbox);
}

static int turn(struct keeper_loop *loop)
{
    struct keeper *keeper = loop->keeper;
    struct pollfd *watched = loop->watched;
    if (monotonic_ns() - loop->meter.taken_ns >= METER_EVERY_NS) {
        take_meter(loop);
        keeper_retire_paused_files(keeper); /* its processes and ports have gone on meanwhile */
    }
    int timeout = check_timeouts(loop);
    TRY(timeout);
    watched[WATCH_AGENT] = (struct pollfd){.fd = keeper->link.channel.fd, .events = POLLIN};
    watched[WATCH_LISTENER] = (struct pollfd){
        .fd = loop->client_count < MAX_CLIENTS ? keeper->listener : -1, .events = POLLIN};
    if (poll(watched, WATCH_CLIENTS + loop->client_count, timeout) <= 0)
        return 0;
    if (watched[WATCH_STOP].revents && timeouts_pause_by_themselves(&keeper->record.timeouts))
        TRY(pause_unasked(loop, "signal"));
    if (watched[WATCH_STOP].revents)
        return result_fail(&keeper->result, VERDICT_CANCELLED,
                           "the sandbox's keeper was told to stop");
    if (watched[WATCH_OWNER].revents)
        return result_fail(&keeper->result, VERDICT_CANCELLED, "the sandbox's creator has ended");
    if (watched[WATCH_AGENT].revents)
        TRY(check_agent(loop));
    if (watched[WATCH_LISTENER].revents)
        accept_client(loop);
    return serve_clients(loop);
}

void keeper_serve(struct keeper *keeper, int stop_fd)
{
    struct keeper_loop loop = {
        .keeper = keeper,
        .watched[WATCH_STOP] = {.fd = stop_fd, .events = POLLIN},
        .watched[WATCH_OWNER] = {.fd = keeper->owner, .events = POLLIN},
        .ended_by = -1,
        .meter = keeper->has_resumed ? meter_resumed(&keeper->places, &keeper->record)
                                     : meter_after(&keeper->template_meter),
    };
    loop.started_ns = loop.busy_ns = monotonic_ns();
    take_meter(&loop);
    cpu_budget_grant(&keeper->budget, &keeper->sandbox, 1, false);
    int status;
    while ((status = turn(&loop)) == 0)
        continue;
    take_meter(&loop);

    /* The reason goes first, so that it is there when a job sees its stream end. */
    while (accept_client(&loop))
        continue;
    for (size_t i = 0; i < loop.client_count; i++)
        if (loop.watched[WATCH_CLIENTS + i].fd != loop.ended_by)
            wire_send_failure(loop.watched[WATCH_CLIENTS + i].fd,
                              status == WIRE_WAS_PAUSED ? status : -ENOENT, &keeper->result);
    keeper_end(keeper);
    if (loop.ended_by >= 0)
        wire_send(loop.ended_by, WIRE_ANSWER, NULL, -1);
}
