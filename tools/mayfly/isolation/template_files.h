/* The names in the folder of templates: KEY.TENANT.snapshot, its draft KEY.TENANT.tmp, and
 * KEY.TENANT.lock, which the draft's writer holds. Release 0.1.0 left the tenant out. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#define TEMPLATE_FOLDER "templates"
#define TEMPLATE_DIGITS 32

#define TEMPLATE_FINISHED ".snapshot"
#define TEMPLATE_DRAFT ".tmp"
#define TEMPLATE_LOCK ".lock"

/* A name without its extension. */
struct template_key {
    char text[TEMPLATE_DIGITS + 66];
};

struct template_file_name {
    char text[sizeof(struct template_key) + sizeof TEMPLATE_FINISHED];
};

static inline struct template_file_name template_file(const struct template_key *key,
                                                      const char *extension)
{
    struct template_file_name name;
    snprintf(name.text, sizeof name.text, "%s%s", key->text, extension);
    return name;
}

/* Returns the name's extension, or NULL if it is no template's. */
static inline const char *template_parse_name(const char *name, struct template_key *key)
{
    const char *extension = strrchr(name, '.');
    if (strcspn(name, ".") != TEMPLATE_DIGITS || !extension ||
        (size_t)(extension - name) >= sizeof key->text)
        return NULL;
    snprintf(key->text, sizeof key->text, "%.*s", (int)(extension - name), name);
    return extension;
}

/* Empty if the key names none. */
static inline const char *template_tenant(const struct template_key *key)
{
    return key->text + TEMPLATE_DIGITS + (key->text[TEMPLATE_DIGITS] == '.');
}
