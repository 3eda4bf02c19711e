/* /v1/sandboxes/ID/ports. No port of the host's is opened, so only the tenant gets through. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "mayfly/fronts/service/clients.h"
#include "mayfly/fronts/service/port_exchange.h"
#include "mayfly/fronts/service/route.h"
#include "mayfly/fronts/service/sandbox_call.h"
#include "mayfly/run/lasting_port.h"

struct port_path {
    char text[sizeof "/v1/sandboxes//ports/65535" + sizeof(struct sandbox_id)];
};

static struct port_path path_of(const struct job *job)
{
    struct port_path path;
    snprintf(path.text, sizeof path.text, "/v1/sandboxes/%s/ports/%u", job->sandbox,
             job->port.guest);
    return path;
}

static int enter(struct sandbox_call *call)
{
    call->job.port_is_private = true;
    call->job.network_caps = call->defaults.network_caps;
    return sandbox_call_enter(call);
}

static int open_port(struct request *request)
{
    AUTO_SANDBOX_CALL(call, request);
    TRY(enter(&call));
    TRY(request_one_value(request, "port", "PORT", set_port, &call.job.port.guest));
    TRY(sandbox_call_blame(&call, lasting_open_port(&call.job, &call.front, &call.result)));
    return reply_json(
        request, 200,
        json_pack("{si ss+}", "port", call.job.port.guest, "path", path_of(&call.job).text, "/"));
}

static bool is_one_word(const char *text)
{
    while (*text && *text != ' ' && !iscntrl((unsigned char)*text))
        text++;
    return !*text;
}

int port_forward(struct request *request, const char *port, bool has_own_host)
{
    AUTO_SANDBOX_CALL(call, request);
    TRY(enter(&call));
    TRY(problem_blame(&request->problem, PROBLEM_BAD_REQUEST,
                      set_port(&call.job.port.guest, port, &request->problem.words)));
    const struct port_path prefix = has_own_host ? (struct port_path){""} : path_of(&call.job);
    const char *sent = request->client->target ?: "";
    size_t length = strlen(prefix.text);
    if (strncmp(sent, prefix.text, length) != 0 || !strchr("/?", sent[length]) ||
        !is_one_word(sent) || !is_one_word(request->method))
        return refuse(request, PROBLEM_BAD_REQUEST,
                      "the path must begin with exactly %s/, and hold no space", prefix.text);
    int stream = lasting_connect_port(&call.job, &call.front, &call.result);
    if (stream == -EAGAIN)
        return refuse(request, PROBLEM_UNAVAILABLE, "%s", call.result.message.text);
    TRY(sandbox_call_blame(&call, stream));
    const struct port_target target = {call.job.port.guest, prefix.text, sent + length};
    return port_exchange(request, &target, stream);
}

static int forward(struct request *request)
{
    return port_forward(request, request->parameters[1], false);
}

const struct route port_routes[] = {
    {"POST", "/v1/sandboxes/{id}/ports", open_port, ACCESS_TENANT, 0},
    {ANY_METHOD, "/v1/sandboxes/{id}/ports/{port}/{rest}", forward, ACCESS_TENANT,
     MAX_PORT_BODY_BYTES},
    {0},
};
