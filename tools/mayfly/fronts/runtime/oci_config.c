#include "mayfly/fronts/runtime/oci_config.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "mayfly/common/encoding.h"
#include "mayfly/common/json_tokens.h"
#include "mayfly/config/document.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

#define MAX_CONFIG_BYTES (16 * MIB)

/* Engines write "unlimited" as 18446744073709551615. */
static int wrap_large_numbers(struct bytes *to, const struct bytes *from)
{
    for (size_t at = 0; at < from->size;) {
        const struct json_token token = json_token_at(from->data + at, from->size - at);
        char *end = NULL;
        errno = 0;
        uint64_t number =
            isdigit((unsigned char)token.text[0]) ? strtoull(token.text, &end, 10) : 0;
        bool wraps = number > INT64_MAX && errno == 0 && end == token.text + token.size;
        TRY(wraps ? bytes_append_format(to, "%" PRId64, (int64_t)number)
                  : bytes_append(to, token.text, token.size));
        at += token.size;
    }
    return 0;
}

json_t *oci_read(const char *path, struct error *error)
{
    CLEANUP(bytes_free) struct bytes raw = {0};
    CLEANUP(bytes_free) struct bytes text = {0};
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    errno = fd < 0 ? errno
                   : -(bytes_read(&raw, fd, MAX_CONFIG_BYTES)
                           ?: encoding_make_utf8(&raw) ?: wrap_large_numbers(&text, &raw));
    if (errno) {
        fail_errno(error, "cannot read %s", path);
        return NULL;
    }
    CLEANUP(document_close) struct document document = {0};
    if (document_open(&document, "the configuration", path, &text, error) < 0)
        return NULL;
    return json_incref(document.root);
}

json_t *oci_find(const json_t *config, const char *path)
{
    for (;; path += strcspn(path, ".") + 1) {
        json_t *value = json_object_getn(config, path, strcspn(path, "."));
        if (!strchr(path, '.'))
            return json_is_null(value) ? NULL : value;
        config = value;
    }
}

const char *oci_text(const json_t *config, const char *path)
{
    return json_string_value(oci_find(config, path));
}

json_int_t oci_number(const json_t *config, const char *path)
{
    return json_integer_value(oci_find(config, path));
}

static bool is_text(const json_t *value, const char *text)
{
    return json_is_string(value) && strcmp(json_string_value(value), text) == 0;
}

json_t *oci_namespace(const json_t *config, const char *type)
{
    size_t i;
    json_t *entry;
    json_array_foreach (oci_find(config, "linux.namespaces"), i, entry)
        if (is_text(json_object_get(entry, "type"), type))
            return entry;
    return NULL;
}

bool oci_has_option(const json_t *mount, const char *option)
{
    size_t i;
    json_t *each;
    json_array_foreach (json_object_get(mount, "options"), i, each)
        if (is_text(each, option))
            return true;
    return false;
}

bool oci_is_bind(const json_t *mount)
{
    return is_text(json_object_get(mount, "type"), "bind") || oci_has_option(mount, "bind") ||
           oci_has_option(mount, "rbind");
}

/* podman gives each container a tmpfs of the host's, in a folder with this name. */
bool oci_binds_shared_memory(const json_t *mount)
{
    const char *source = oci_text(mount, "source") ?: "";
    return oci_is_bind(mount) && is_text(json_object_get(mount, "destination"), "/dev/shm") &&
           strcmp(basename(source), "shm") == 0 && strcmp(source, "/dev/shm") != 0;
}

bool oci_binds_null(const json_t *mount)
{
    return oci_is_bind(mount) && is_text(json_object_get(mount, "source"), "/dev/null");
}

bool oci_is_shared(const json_t *mount)
{
    return oci_is_bind(mount) && !oci_binds_shared_memory(mount) && !oci_binds_null(mount);
}
