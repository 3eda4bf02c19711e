/* mayfly port */
#include <stdio.h>
#include <string.h>

#include "mayfly/common/json.h"
#include "mayfly/fronts/cli/commands.h"
#include "mayfly/fronts/cli/lasting.h"
#include "mayfly/run/lasting_port.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

static json_t *describe(struct published_port port)
{
    return json_pack("{si so}", "port", port.guest, "address",
                     json_sprintf("127.0.0.1:%u", port.host));
}

static int print(const struct bytes *text, int status, struct error *error)
{
    errno = -(status ?: write_all(STDOUT_FILENO, text->data, text->size));
    return errno ? fail_errno(error, "cannot print the address") : 0;
}

static int list(struct call *call)
{
    struct error *error = &call->result.message;
    CLEANUP(record_free) struct record record = {0};
    TRY(record_find(&record, call->front.places, call->job.tenant, call->job.sandbox, error));
    json_auto_t *array = json_array();
    CLEANUP(bytes_free) struct bytes lines = {0};
    int status = 0;
    for (size_t i = 0; i < record.published.count && status == 0; i++) {
        struct published_port port = record.published.items[i];
        status = json_array_append_new(array, describe(port))
                     ?: bytes_append_format(&lines, "%u -> 127.0.0.1:%u\n", port.guest, port.host);
    }
    return call->json && status == 0 ? call_print_json(call, array) : print(&lines, status, error);
}

static int read_port(struct published_port *port, const char *text, struct error *error)
{
    if (!strchr(text, ':'))
        return set_port(&port->guest, text, error);
    struct published_ports one = {0};
    TRY(set_published_port(&one, text, error));
    *port = one.items[0];
    return 0;
}

static int publish(struct call *call, const char *text)
{
    struct error *error = &call->result.message;
    TRY(read_port(&call->job.port, text, error));
    int host_port = lasting_open_port(&call->job, &call->front, &call->result);
    TRY(host_port);
    json_auto_t *object =
        describe((struct published_port){(uint16_t)host_port, call->job.port.guest});
    if (call->json)
        return call_print_json(call, object);
    CLEANUP(bytes_free) struct bytes line = {0};
    return print(&line, bytes_append_format(&line, "127.0.0.1:%d\n", host_port), error);
}

static int port(const struct invocation *invocation)
{
    CLEANUP(call_free) struct call call = CALL_EMPTY;
    const struct option_group groups[] = {{call_tenant_settings, &call},
                                          {policy_settings, &call.policy},
                                          {call_json_settings, &call},
                                          {0}};
    const struct texts *words = &call.operands.words;
    int status = call_begin(&call, invocation, groups, 1, 2);
    status = status ?: call_take_sandbox(&call);
    status = status ?: words->count == 1 ? list(&call) : publish(&call, words->items[1]);
    return call_end(&call, status);
}

const struct command port_command = {
    .name = "port",
    .summary = "Publish a port of a running sandbox, or list those that are published",
    .usage = "[OPTIONS] ID [HOSTPORT:]PORT\n"
             "[OPTIONS] ID",
    .example = "  curl \"http://$(mayfly port \"$id\" 8000)/\"\n",
    .run = port,
};
