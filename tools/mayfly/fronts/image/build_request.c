#include "mayfly/fronts/image/build_request.h"

#include <ctype.h>
#include <string.h>

#include "mayfly/common/json.h"
#include "vmm/base/cleanup.h"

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

#define FIELD(name) offsetof(struct build_request, name)

const struct setting build_request_settings[] = {
    {"base", 0, NULL, "IMAGE", "the image to start from (default: python)", set_name, FIELD(base)},
    {"apt", 0, NULL, "PKG,...", "Debian packages, or .deb files", set_list, FIELD(apt)},
    {"pip", 0, NULL, "PKG,...", "pip's requirements, or wheel files", set_list, FIELD(pip)},
    {"requirement", 'r', NULL, "FILE", "a requirements file", set_appended, FIELD(requirements)},
    {"find-links", 'f', NULL, "DIR", "a folder of wheels, tried before the index", set_appended,
     FIELD(find_links)},
    {"allow-source", 0, NULL, NULL, "let pip build sources while it has the network", set_flag,
     FIELD(allow_source)},
    {"preload", 0, NULL, "MODULE,...", "import these once, in the warm template", set_modules,
     FIELD(preload)},
    {"verbose", 'v', NULL, NULL, "show what apt, dpkg and pip say", set_flag, FIELD(verbose)},
    {0},
};

int build_request_describe(const struct build_request *request, const struct image *image,
                           struct bytes *to, struct error *error)
{
    struct path tar;
    TRY(path_format(&tar, error, "%s/rootfs.tar", image->folder));
    json_auto_t *object = json_pack(
        "{s:s, s:s, s:o, s:o, s:o, s:o, s:o, s:o, s:b, s:b}", "base",
        request->base ?: DEFAULT_IMAGE, "base_tar", tar.text, "env", json_texts(&image->env), "apt",
        json_texts(&request->apt), "pip", json_texts(&request->pip), "requirements",
        json_texts(&request->requirements), "find_links", json_texts(&request->find_links),
        "preload", json_texts(&image->preload), "allow_source", request->allow_source, "verbose",
        request->verbose);
    if (json_append(to, object) < 0)
        return fail(error, EINVAL, "the path %s is not UTF-8; set MAYFLY_HOME to another",
                    tar.text);
    return 0;
}

void build_request_free(struct build_request *request)
{
    free(request->base);
    texts_free(&request->apt);
    texts_free(&request->pip);
    texts_free(&request->requirements);
    texts_free(&request->find_links);
    texts_free(&request->preload);
}
