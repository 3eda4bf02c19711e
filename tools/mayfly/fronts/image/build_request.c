#include "mayfly/fronts/image/build_request.h"

#include <ctype.h>
#include <string.h>
#include <sys/stat.h>

#include "mayfly/common/json.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define DEFAULT_TIMEOUT_NS (3600 * NS_PER_SECOND)
#define DEFAULT_MEMORY (4 * GIB)
#define DEFAULT_DISK (32 * GIB)

/* The length of a list's first item. A requirement has commas too: "a[b,c]>=1,<2". */
static size_t item_length(const char *text)
{
    bool in_extras = false;
    size_t length = 0;
    for (; text[length]; length++) {
        const char *here = text + length;
        in_extras = *here == '[' || (in_extras && *here != ']');
        if (*here == ',' && !in_extras && !strspn(here + 1 + strspn(here + 1, " "), "<>=!~"))
            break;
    }
    return length;
}

static int set_list(void *field, const char *text, struct error *error)
{
    struct texts *list = field;
    size_t before = list->count;
    while (*(text += strspn(text, ", "))) {
        size_t length = item_length(text);
        while (text[length - 1] == ' ')
            length--;
        AUTO_FREE char *item = strndup(text, length);
        if (!item)
            return fail_errno(error, "cannot keep the list");
        if (item[0] == '-')
            return fail(error, EINVAL, "'%s' is not a name; give names with commas between", item);
        TRY(set_appended(list, item, error));
        text += length;
    }
    return list->count > before ? 0 : fail(error, EINVAL, "the list is empty; give a name or more");
}

static bool is_module_name(const char *name)
{
    bool at_start = true;
    for (const unsigned char *c = (const unsigned char *)name; *c; at_start = *c++ == '.')
        if (!isalpha(*c) && *c != '_' && *c < 0x80 && (at_start || (!isdigit(*c) && *c != '.')))
            return false;
    return !at_start;
}

static int set_modules(void *field, const char *text, struct error *error)
{
    TRY(set_list(field, text, error));
    const struct texts *modules = field;
    for (size_t i = 0; i < modules->count; i++)
        if (!is_module_name(modules->items[i]))
            return fail(error, EINVAL, "'%s' is not a module; write it as `import` takes it",
                        modules->items[i]);
    return 0;
}

static int set_links(void *field, const char *text, struct error *error)
{
    struct stat status;
    if (strstr(text, "://") || strncmp(text, "file:", strlen("file:")) == 0 ||
        (stat(text, &status) == 0 && S_ISDIR(status.st_mode)))
        return set_appended(field, text, error);
    return fail(error, ENOTDIR,
                "'%s' is not a folder of wheels; for a Dockerfile, use --dockerfile FILE", text);
}

static int set_limit(void *field, const char *text, struct error *error)
{
    TRY(parse_size(text, field, error));
    if (*(uint64_t *)field < 16 * MIB)
        return fail(error, EINVAL, "%s is less than 16M: give a unit, as in 8G", text);
    return 0;
}

/* As in Docker, a name alone takes the host's value. */
static int set_build_arg(void *field, const char *text, struct error *error)
{
    if (strchr(text, '='))
        return set_appended(field, text, error);
    const char *value = getenv(text);
    struct path pair;
    if (!value)
        return fail(error, EINVAL, "the host has no variable %s: give NAME=VALUE", text);
    return path_format(&pair, error, "%s=%s", text, value) ?: set_appended(field, pair.text, error);
}

#define FIELD(name) offsetof(struct build_request, name)

const struct setting build_request_settings[] = {
    {"base", 0, NULL, "IMAGE", "the image to start from (default: python, or node for --npm)",
     set_name, FIELD(base)},
    {"apt", 0, NULL, "PKG,...", "Debian packages, or .deb files", set_list, FIELD(apt)},
    {"pip", 0, NULL, "PKG,...", "pip's requirements, or wheel files", set_list, FIELD(pip)},
    {"npm", 0, NULL, "PKG,...", "npm's packages, or .tgz files", set_list, FIELD(npm)},
    {"requirement", 'r', NULL, "FILE", "a requirements file", set_appended, FIELD(requirements)},
    {"find-links", 'f', NULL, "DIR", "a folder of wheels, tried before the index", set_links,
     FIELD(find_links)},
    {"allow-source", 0, NULL, NULL, "let pip build sources while it has the network", set_flag,
     FIELD(allow_source)},
    {"preload", 0, NULL, "MODULE,...", "import these once, in the warm template", set_modules,
     FIELD(preload)},
    {"dockerfile", 0, NULL, "FILE", "build this instead, with buildah", set_text,
     FIELD(dockerfile)},
    {"build-arg", 0, NULL, "NAME=VALUE", "a value for the Dockerfile's ARG", set_build_arg,
     FIELD(build_args)},
    {"target", 0, NULL, "STAGE", "the Dockerfile's stage to stop at", set_text, FIELD(target)},
    {"network", 0, NULL, NULL, "give the Dockerfile's RUN and ADD the host's network", set_flag,
     FIELD(network)},
    {"timeout", 0, NULL, "TIME", "the longest that the build may take (1h)", set_duration,
     FIELD(timeout_ns)},
    {"memory", 0, NULL, "SIZE", "the most memory that it may use (4G)", set_limit,
     FIELD(memory_bytes)},
    {"disk", 0, NULL, "SIZE", "the most that its temporary files may take (32G)", set_limit,
     FIELD(disk_bytes)},
    {"verbose", 'v', NULL, NULL, "show what apt, pip, npm and buildah say", set_flag,
     FIELD(verbose)},
    {0},
};

static bool is_for_python(const struct build_request *request)
{
    return request->pip.count || request->requirements.count || request->find_links.count ||
           request->preload.count || request->allow_source;
}

static int complete_for_packages(struct build_request *request, const struct texts *operands,
                                 struct error *error)
{
    if (operands->count > 1)
        return fail(error, EINVAL,
                    "unexpected argument '%s': put commas between packages, or add --dockerfile",
                    operands->items[1]);
    if (request->build_args.count || request->target || request->network)
        return fail(error, EINVAL, "--build-arg, --target and --network need --dockerfile");
    bool is_for_node = request->npm.count && !is_for_python(request);
    return request->base ? 0
                         : set_text(&request->base, is_for_node ? "node" : DEFAULT_IMAGE, error);
}

static int complete_for_dockerfile(struct build_request *request, const struct texts *operands,
                                   struct error *error)
{
    if (operands->count > 2)
        return fail(error, EINVAL, "unexpected argument '%s': give one CONTEXT",
                    operands->items[2]);
    if (request->base || request->apt.count || request->npm.count || is_for_python(request))
        return fail(error, EINVAL,
                    "--dockerfile says all that goes into the image: add packages or preloads in a "
                    "second build, with this image as --base");
    return operands->count > 1 ? set_text(&request->context, operands->items[1], error) : 0;
}

int build_request_complete(struct build_request *request, const struct texts *operands,
                           struct error *error)
{
    if (operands->count == 0)
        return fail(error, EINVAL, "name the image: mayfly image build NAME --apt PACKAGE");
    request->timeout_ns = request->timeout_ns ?: DEFAULT_TIMEOUT_NS;
    request->memory_bytes = request->memory_bytes ?: DEFAULT_MEMORY;
    request->disk_bytes = request->disk_bytes ?: DEFAULT_DISK;
    return request->dockerfile ? complete_for_dockerfile(request, operands, error)
                               : complete_for_packages(request, operands, error);
}

json_t *build_request_describe(const struct build_request *request, const struct image *image)
{
    return json_pack(
        "{ss ss so so so so so so so sb ss ss so ss sb sf sI sI sb}", "base", request->base ?: "",
        "base_folder", image->folder ?: "", "env", json_texts(&image->env), "apt",
        json_texts(&request->apt), "pip", json_texts(&request->pip), "npm",
        json_texts(&request->npm), "requirements", json_texts(&request->requirements), "find_links",
        json_texts(&request->find_links), "preload", json_texts(&image->preload), "allow_source",
        request->allow_source, "dockerfile", request->dockerfile ?: "", "context",
        request->context ?: "", "build_args", json_texts(&request->build_args), "target",
        request->target ?: "", "network", request->network, "timeout",
        (double)request->timeout_ns / NS_PER_SECOND, "memory", (json_int_t)request->memory_bytes,
        "disk", (json_int_t)request->disk_bytes, "verbose", request->verbose);
}

void build_request_free(struct build_request *request)
{
    free(request->base);
    texts_free(&request->apt);
    texts_free(&request->pip);
    texts_free(&request->npm);
    texts_free(&request->requirements);
    texts_free(&request->find_links);
    texts_free(&request->preload);
    free(request->dockerfile);
    free(request->context);
    texts_free(&request->build_args);
    free(request->target);
}
