#include "mayfly/sandbox/attached.h"

#include <poll.h>
#include <stdio.h>

#include "mayfly/sandbox/wire.h"

/* A keeper learns why its sandbox has ended a little after the streams do. */
#define REASON_WAIT_MS 3000

struct attached {
    const struct places *places;
    struct sandbox_id id;
    char ceiling[24]; /* the text of WIRE_CONNECT */
    enum wire_type request;
    int cancel_fd;
    int keeper; /* keeps the sandbox from being idle */
};

static int attached_start(struct sandbox *sandbox, const struct sandbox_spec *spec,
                          struct result *result)
{
    struct attached *attached = malloc(sizeof *attached);
    if (!attached)
        return result_blame(result, VERDICT_ERROR, -ENOMEM);
    *attached = (struct attached){.places = spec->places,
                                  .request = spec->follows ? WIRE_FOLLOW : WIRE_CONNECT,
                                  .cancel_fd = spec->cancel_fd,
                                  .keeper = -1};
    snprintf(attached->id.text, sizeof attached->id.text, "%s", spec->attach_to);
    if (spec->max_cpu_time_ns)
        snprintf(attached->ceiling, sizeof attached->ceiling, "%jd%s",
                 (intmax_t)*spec->max_cpu_time_ns, spec->detaches ? WIRE_DETACHES : "");
    sandbox->state = attached;
    sandbox->start = "warm";
    return 0;
}

static int attached_connect(struct sandbox *sandbox, struct result *result)
{
    struct attached *attached = sandbox->state;
    close_fd(&attached->keeper);
    TRY(attached->keeper = wire_ask(attached->places, &attached->id, attached->request,
                                    attached->ceiling, -1, result));
    struct wire_message answer;
    CLEANUP(frozen_close) struct frozen files = FROZEN_NONE;
    TRY(wire_await(attached->keeper, attached->cancel_fd, &answer, &files, result));
    if (files.fds[0] < 0)
        return result_blame(result, VERDICT_ERROR, -EMFILE);
    return take_fd(&files.fds[0]);
}

/* The host's count would include the sandbox's other jobs. */
static int64_t attached_cpu_ns(const struct sandbox *sandbox)
{
    (void)sandbox;
    return -ENOTSUP;
}

static int attached_explain_end(struct sandbox *sandbox, struct result *result)
{
    const struct attached *attached = sandbox->state;
    struct pollfd keeper = {.fd = attached->keeper, .events = POLLIN};
    struct wire_message reason;
    CLEANUP(frozen_close) struct frozen files = FROZEN_NONE;
    if (poll(&keeper, 1, REASON_WAIT_MS) > 0)
        TRY(wire_await(keeper.fd, -1, &reason, &files, result));
    return result_fail(result, VERDICT_CRASHED, "the agent hung up without a result");
}

static bool attached_forget_cache(struct sandbox *sandbox)
{
    (void)sandbox;
    return false;
}

static void attached_destroy(struct sandbox *sandbox, bool exiting)
{
    (void)exiting;
    struct attached *attached = sandbox->state;
    close_fd(&attached->keeper);
    free(attached);
}

const struct isolation attached_isolation = {
    .name = "attached",
    .start = attached_start,
    .connect = attached_connect,
    .cpu_ns = attached_cpu_ns,
    .explain_end = attached_explain_end,
    .forget_cache = attached_forget_cache,
    .destroy = attached_destroy,
};

bool attached_condemn(struct sandbox *sandbox)
{
    const struct attached *attached = sandbox->state;
    struct pollfd keeper = {.fd = attached->keeper, .events = POLLIN};
    struct wire_message answer;
    CLEANUP(frozen_close) struct frozen files = FROZEN_NONE;
    return wire_send(keeper.fd, WIRE_CONDEMN, NULL, -1) == 0 &&
           poll(&keeper, 1, REASON_WAIT_MS) > 0 && wire_receive(keeper.fd, &answer, &files) == 0 &&
           answer.type == WIRE_ANSWER;
}
