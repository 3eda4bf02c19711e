#include "mayfly/fronts/mcp/tools.h"

#include <string.h>

#include "mayfly/common/text.h"
#include "mayfly/fronts/mcp/content.h"
#include "mayfly/job/result_json.h"
#include "vmm/base/cleanup.h"

static const char *const type_names[] = {
    [WORD] = "string",          [TEXT] = "string",     [NUMBER] = "number",
    [INTEGER] = "integer",      [BOOLEAN] = "boolean", [WORDS] = "array",
    [TEXTS_BY_NAME] = "object", [OBJECT] = "object",   [OBJECTS] = "array",
};

const struct mcp_tool *mcp_tool_find(const char *name)
{
    for (const struct mcp_tool *tool = mcp_tools; tool->name; tool++)
        if (strcmp(tool->name, name) == 0)
            return tool;
    return NULL;
}

static json_t *describe_member(const struct mcp_member *member, bool may_be_null)
{
    enum mcp_kind kind = member->kind;
    const char *type = type_names[kind];
    const char *inner = kind == OBJECTS                          ? "object"
                        : kind == WORDS || kind == TEXTS_BY_NAME ? "string"
                                                                 : NULL;
    return json_pack("{so ss so*}", "type",
                     may_be_null ? json_pack("[ss]", type, "null") : json_string(type),
                     "description", member->description,
                     kind == TEXTS_BY_NAME ? "additionalProperties" : "items",
                     inner ? json_pack("{ss}", "type", inner) : NULL);
}

/* Output has more fields than are described. */
static json_t *describe_members(const struct mcp_member *members, bool is_output)
{
    json_auto_t *properties = json_object(), *required = json_array();
    for (const struct mcp_member *each = members; each->name; each++)
        if (json_object_set_new(properties, each->name,
                                describe_member(each, is_output && !each->required)) < 0 ||
            (each->required && json_array_append_new(required, json_string(each->name)) < 0))
            return NULL;
    return json_pack("{ss sO sO sb}", "type", "object", "properties", properties, "required",
                     required, "additionalProperties", is_output);
}

static json_t *describe_tool(const struct mcp_tool *tool, bool has_network, bool structured)
{
    unsigned traits = tool->traits;
    return json_pack(
        "{ss ss so so* s{ss sb sb sb sb}}", "name", tool->name, "description", tool->description,
        "inputSchema", describe_members(tool->parameters, false), "outputSchema",
        structured && tool->fields ? describe_members(tool->fields, true) : NULL, "annotations",
        "title", tool->title, "readOnlyHint", traits & ONLY_READS, "destructiveHint",
        traits & DESTROYS, "idempotentHint", traits & (IDEMPOTENT | ONLY_READS), "openWorldHint",
        has_network && (traits & RUNS_CODE));
}

json_t *mcp_tools_list(const struct mcp_session *session, bool structured)
{
    json_auto_t *list = json_array();
    for (const struct mcp_tool *tool = mcp_tools; tool->name; tool++)
        if (json_array_append_new(
                list, describe_tool(tool, session->defaults.allow.count, structured)) < 0)
            return NULL;
    return json_pack("{sO}", "tools", list);
}

static bool is_of_kind(const json_t *value, enum mcp_kind kind)
{
    switch (kind) {
    case WORD:
        return json_is_string(value) &&
               strlen(json_string_value(value)) == json_string_length(value);
    case TEXT:
        return json_is_string(value);
    case NUMBER:
        return json_is_number(value);
    case INTEGER:
        return json_is_integer(value);
    case BOOLEAN:
        return json_is_boolean(value);
    case WORDS:
        return json_is_array(value);
    default:
        return json_is_object(value);
    }
}

/* Drops the nulls, which models write for what they leave out. */
static int check_arguments(const struct mcp_tool *tool, json_t *arguments, struct error *error)
{
    const char *name;
    json_t *value;
    void *next;
    json_object_foreach_safe(arguments, next, name, value)
    {
        const struct mcp_member *parameter = tool->parameters;
        while (parameter->name && strcmp(parameter->name, name) != 0)
            parameter++;
        if (!parameter->name)
            return fail(error, EINVAL, "%s has no argument \"%s\": see its schema", tool->name,
                        escaped(name).text);
        if (json_is_null(value))
            json_object_del(arguments, parameter->name);
        else if (!is_of_kind(value, parameter->kind))
            return fail(error, EINVAL, "\"%s\" must be of the type %s%s", name,
                        type_names[parameter->kind],
                        parameter->kind == WORD ? ", with no NUL" : "");
    }
    for (const struct mcp_member *each = tool->parameters; each->name; each++)
        if (each->required && !json_object_get(arguments, each->name))
            return fail(error, EINVAL, "%s needs \"%s\"", tool->name, each->name);
    return 0;
}

static void add_failure(struct mcp_use *use, int status)
{
    struct result *result = &use->result;
    if (!result->message.text[0])
        result_fail(result, VERDICT_ERROR, "%s", strerror(-status));
    if (result_errno_name(result))
        result_fail(result, result->verdict, "%s (%s)", result->message.text,
                    result_errno_name(result));
    mcp_content_add_result(use->content, result, 0);
    json_object_clear(use->structured);
}

json_t *mcp_tool_call(const struct mcp_tool *tool, struct mcp_session *session, json_t *arguments,
                      bool structured, struct job_front front)
{
    json_auto_t *content = json_array(), *fields = json_object();
    struct mcp_use use = {
        .session = session,
        .arguments = arguments,
        .front = {.places = session->places,
                  .policy = &session->policy,
                  .streams = {.input_fd = -1, .output_fds = {-1, -1}},
                  .out_fd = -1,
                  .keep_out = true,
                  .cancel_fd = front.cancel_fd,
                  .on_held = front.on_held,
                  .max = session->max,
                  .actor = MCP_ACTOR},
        .content = content,
        .structured = fields,
        .result.verdict = VERDICT_INVALID,
    };
    int status = check_arguments(tool, arguments, &use.result.message) ?: tool->action(&use);
    if (status < 0)
        add_failure(&use, status);
    bool failed = status < 0 || use.result.verdict != VERDICT_OK;
    result_free(&use.result);
    job_free(&use.job);
    return json_pack("{sO sO* sb}", "content", content, "structuredContent",
                     structured && json_object_size(fields) ? fields : NULL, "isError", failed);
}
