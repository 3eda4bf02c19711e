#include "mayfly/image/xattrs.h"

#include <linux/limits.h>
#include <stdio.h>
#include <string.h>

#include "mayfly/common/text.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

#define ALIGNMENT 4

/* The rest of the name follows, then the value, then zeros up to the alignment. */
struct record_head {
    uint8_t name_length, prefix;
    uint16_t value_size;
};

/* By erofs's numbers. One that does not end in a dot is a whole name. */
static const char *const prefixes[] = {
    [1] = "user.",
    [2] = "system.posix_acl_access",
    [3] = "system.posix_acl_default",
    [4] = "trusted.",
    [6] = "security.",
};

/* The first would steer the guest's own overlay. The second is a label of the image's builder. */
static const char *const left_out[] = {"trusted.overlay.", "security.selinux"};

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* 0 for a name that is not kept. */
static uint8_t find_prefix(const char *name)
{
    for (size_t i = 0; i < ARRAY_LENGTH(left_out); i++)
        if (starts_with(name, left_out[i]))
            return 0;
    for (size_t i = 0; i < ARRAY_LENGTH(prefixes); i++) {
        if (!prefixes[i] || !starts_with(name, prefixes[i]))
            continue;
        size_t length = strlen(prefixes[i]);
        return (prefixes[i][length - 1] == '.') == (name[length] != '\0') ? i : 0;
    }
    return 0;
}

/* Reads the record at `at`, and returns where the next one starts. */
static size_t read_record(const char *records, size_t at, char name[static XATTR_NAME_MAX + 1],
                          const char **value, size_t *size)
{
    struct record_head head;
    memcpy(&head, records + at, sizeof head);
    const char *rest = records + at + sizeof head;
    *(char *)mempcpy(stpcpy(name, prefixes[head.prefix]), rest, head.name_length) = '\0';
    *value = rest + head.name_length;
    *size = head.value_size;
    return at + roundup(sizeof head + head.name_length + head.value_size, ALIGNMENT);
}

/* libarchive writes each attribute under two keywords, and then reads both. */
static bool has_name(const struct bytes *records, const char *wanted)
{
    for (size_t at = 0; at < records->size;) {
        char name[XATTR_NAME_MAX + 1];
        const char *value;
        size_t size;
        at = read_record(records->data, at, name, &value, &size);
        if (strcmp(name, wanted) == 0)
            return true;
    }
    return false;
}

static int add_record(struct bytes *records, const char *name, uint8_t prefix, const void *value,
                      size_t size)
{
    static const char zeros[ALIGNMENT];
    const char *rest = name + strlen(prefixes[prefix]);
    const struct record_head head = {(uint8_t)strlen(rest), prefix, (uint16_t)size};
    TRY(bytes_append(records, &head, sizeof head));
    TRY(bytes_append_text(records, rest));
    if (size > 0)
        TRY(bytes_append(records, value, size));
    return bytes_append(records, zeros, -records->size % ALIGNMENT);
}

int xattrs_from_entry(struct bytes *records, struct archive_entry *entry, struct error *error)
{
    const char *name;
    const void *value;
    size_t size;
    if (archive_entry_xattr_reset(entry) > 2 * XATTRS_MAX_COUNT)
        return fail(error, E2BIG, "it passes the limit of %d extended attributes",
                    XATTRS_MAX_COUNT);
    while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK) {
        uint8_t prefix = find_prefix(name);
        if (!prefix || has_name(records, name))
            continue;
        if (strlen(name) > XATTR_NAME_MAX)
            return fail(error, ENAMETOOLONG, "the name of its extended attribute %s is too long",
                        escaped(name).text);
        if (size >= XATTRS_MAX_BYTES || records->size + size >= XATTRS_MAX_BYTES)
            return fail(error, E2BIG, "its extended attributes pass the limit of %s",
                        format_size(XATTRS_MAX_BYTES).text);
        if (add_record(records, name, prefix, value, size) < 0)
            return fail(error, ENOMEM, "out of memory");
    }
    return 0;
}

void xattrs_to_entry(const char *records, size_t size, struct archive_entry *entry)
{
    for (size_t at = 0; at < size;) {
        char name[XATTR_NAME_MAX + 1];
        const char *value;
        size_t value_size;
        at = read_record(records, at, name, &value, &value_size);
        archive_entry_xattr_add_entry(entry, name, value, value_size);
    }
}
