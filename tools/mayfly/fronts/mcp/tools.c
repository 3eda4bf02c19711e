#include "mayfly/fronts/mcp/tools.h"

#include <string.h>

#include "mayfly/common/text.h"
#include "mayfly/fronts/mcp/content.h"
#include "vmm/base/cleanup.h"

enum kind {
    WORD,
    TEXT,
    NUMBER,
    INTEGER,
    BOOLEAN,
    WORDS,
    TEXTS_BY_NAME
};

struct parameter {
    const char *name;
    enum kind kind; /* a TEXT may hold NUL, and a WORD may not */
    bool required;
    const char *description;
};

struct mcp_tool {
    const char *name;
    mcp_action *action;
    const char *description;
    bool only_reads;
    struct parameter parameters[10];
};

#define SANDBOX "sandbox", WORD, true, "The id that create_sandbox gave."
#define PATH "path", WORD, true, "Absolute, or relative to /job."
#define MEMORY "memory", WORD, false, "A lower limit than the server's, such as 256M."

static const struct mcp_tool tools[] = {
    {"run_code",
     mcp_run_code,
     "Run code in an isolated Linux machine, and get its exit code and output. The current folder "
     "is /job. Pictures saved in /job/out come back as images. Without `sandbox`, the machine is "
     "new and is thrown away afterwards. In a sandbox, files and background processes last, and "
     "Python works as in a notebook: variables carry over, the last expression is printed, and "
     "matplotlib figures come back by themselves.",
     false,
     {{"code", TEXT, true, "The source code, or for sh and bash the commands."},
      {"lang", WORD, false,
       "python (the usual default), pytest, sh, bash, javascript, c, cpp, java, go or rust."},
      {"sandbox", WORD, false, "The id that create_sandbox gave, to run there."},
      {"keep", BOOLEAN, false, "False runs Python in a sandbox as a script of its own."},
      {"stdin", TEXT, false, "What the program reads."},
      {"args", WORDS, false, "The program's arguments."},
      {"files", TEXTS_BY_NAME, false, "Text files to write first, by path."},
      {"timeout", NUMBER, false, "A lower limit than the server's, in seconds."},
      {MEMORY}}},
    {"create_sandbox",
     mcp_create_sandbox,
     "Start an isolated Linux machine that keeps its files, processes and Python variables from "
     "call to call, and get its id. It ends when this server does.",
     false,
     {{"lang", WORD, false, "The language that it must have, as for run_code. All have sh."},
      {MEMORY}}},
    {"list_sandboxes", mcp_list_sandboxes, "List the sandboxes that are still up.", true, {{0}}},
    {"remove_sandbox",
     mcp_remove_sandbox,
     "End a sandbox, with all that is in it.",
     false,
     {{SANDBOX}}},
    {"read_file",
     mcp_read_file,
     "Read a file of a sandbox. A picture comes as an image, and a long file in parts.",
     true,
     {{SANDBOX}, {PATH}, {"offset", INTEGER, false, "The byte to start from."}}},
    {"write_file",
     mcp_write_file,
     "Create or replace a file of a sandbox, and make the folders above it.",
     false,
     {{SANDBOX},
      {PATH},
      {"content", TEXT, true, "What the file is to hold."},
      {"base64", BOOLEAN, false, "True if `content` is base64, for a binary file."},
      {"mode", WORD, false,
       "Permissions in octal, such as \"600\". By default a file keeps its own."}}},
};

static const char *const type_names[] = {
    [WORD] = "string",     [TEXT] = "string", [NUMBER] = "number",        [INTEGER] = "integer",
    [BOOLEAN] = "boolean", [WORDS] = "array", [TEXTS_BY_NAME] = "object",
};

const struct mcp_tool *mcp_tool_find(const char *name)
{
    for (size_t i = 0; i < ARRAY_LENGTH(tools); i++)
        if (strcmp(tools[i].name, name) == 0)
            return &tools[i];
    return NULL;
}

static json_t *describe_parameter(const struct parameter *parameter)
{
    bool is_list = parameter->kind == WORDS, is_map = parameter->kind == TEXTS_BY_NAME;
    return json_pack("{ss ss so*}", "type", type_names[parameter->kind], "description",
                     parameter->description, is_list ? "items" : "additionalProperties",
                     is_list || is_map ? json_pack("{ss}", "type", "string") : NULL);
}

static json_t *describe_tool(const struct mcp_tool *tool)
{
    json_auto_t *properties = json_object(), *required = json_array();
    for (const struct parameter *each = tool->parameters; each->name; each++)
        if (json_object_set_new(properties, each->name, describe_parameter(each)) < 0 ||
            (each->required && json_array_append_new(required, json_string(each->name)) < 0))
            return NULL;
    return json_pack("{ss ss s{ss sO sO sb} s{sb}}", "name", tool->name, "description",
                     tool->description, "inputSchema", "type", "object", "properties", properties,
                     "required", required, "additionalProperties", false, "annotations",
                     "readOnlyHint", tool->only_reads);
}

json_t *mcp_tools_list(void)
{
    json_auto_t *list = json_array();
    for (size_t i = 0; i < ARRAY_LENGTH(tools); i++)
        if (json_array_append_new(list, describe_tool(&tools[i])) < 0)
            return NULL;
    return json_pack("{sO}", "tools", list);
}

static bool is_of_kind(const json_t *value, enum kind kind)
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
        const struct parameter *parameter = tool->parameters;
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
    for (const struct parameter *each = tool->parameters; each->name; each++)
        if (each->required && !json_object_get(arguments, each->name))
            return fail(error, EINVAL, "%s needs \"%s\"", tool->name, each->name);
    return 0;
}

json_t *mcp_tool_call(const struct mcp_tool *tool, struct mcp_session *session, json_t *arguments,
                      int cancel_fd)
{
    json_auto_t *content = json_array();
    struct mcp_use use = {
        .session = session,
        .arguments = arguments,
        .front = {.places = session->places,
                  .policy = &session->policy,
                  .streams = {.input_fd = -1, .output_fds = {-1, -1}},
                  .out_fd = -1,
                  .keep_out = true,
                  .cancel_fd = cancel_fd,
                  .max = session->max,
                  .actor = MCP_ACTOR},
        .content = content,
        .result.verdict = VERDICT_INVALID,
    };
    int status = check_arguments(tool, arguments, &use.result.message) ?: tool->action(&use);
    if (status < 0 && !use.result.message.text[0])
        result_fail(&use.result, VERDICT_ERROR, "%s", strerror(-status));
    if (status < 0)
        mcp_content_add_result(content, &use.result, 0);
    bool failed = status < 0 || use.result.verdict != VERDICT_OK;
    result_free(&use.result);
    return json_pack("{sO sb}", "content", content, "isError", failed);
}
