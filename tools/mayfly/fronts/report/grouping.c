#include "mayfly/fronts/report/grouping.h"

#include <sodium/crypto_shorthash.h>
#include <string.h>

#include "vmm/base/cleanup.h"

#define ROOT "meta"

int set_group_path(void *field, const char *text, struct error *error)
{
    bool names_key = strncmp(text, ROOT ".", strlen(ROOT ".")) == 0 && text[strlen(ROOT ".")];
    if (!names_key && strcmp(text, ROOT) != 0)
        return fail(error, EINVAL, "'%s' is neither meta nor a key in it, such as meta.task_id",
                    text);
    return set_text(field, text, error);
}

static uint64_t mix(uint64_t seed, const void *data, size_t size)
{
    const uint64_t key[crypto_shorthash_KEYBYTES / sizeof seed] = {seed};
    uint64_t hash;
    crypto_shorthash((unsigned char *)&hash, data, size, (const unsigned char *)key);
    return hash;
}

static uint64_t mix_string(uint64_t seed, const json_t *string)
{
    return mix(seed, json_string_value(string), json_string_length(string));
}

/* Data frames turn the id 7 into 7.0. */
static size_t without_zero_fraction(const char *text, size_t size)
{
    size_t end = size;
    while (end > 1 && text[end - 1] == '0')
        end--;
    return text[end - 1] == '.' ? end - 1 : size;
}

static int hash_value(struct spelled spelled, uint64_t *hash, struct error *error)
{
    *hash = json_typeof(spelled.value);
    uint64_t part = 0;
    int more = 0;
    if (json_is_object(spelled.value)) {
        CLEANUP(json_members_free)
        struct json_members members = {.text = spelled.text, .size = spelled.size};
        while ((more = json_members_next(&members, error)) > 0) {
            TRY(hash_value(spelled_member(&members), &part, error));
            *hash += mix_string(part, members.key); /* a sum, which has no order */
        }
    } else if (json_is_array(spelled.value)) {
        struct spelled_items items = {.array = spelled};
        while ((more = spelled_items_next(&items)) > 0) {
            TRY(hash_value(items.item, &part, error));
            *hash = mix(*hash, &part, sizeof part);
        }
    } else if (json_is_string(spelled.value)) {
        *hash = mix_string(*hash, spelled.value);
    } else {
        *hash = mix(*hash, spelled.text, without_zero_fraction(spelled.text, spelled.size));
    }
    return more;
}

/* `path` is empty, or begins with a dot. A key may itself hold dots. Returns 1 if it is found. */
static int hash_path(struct spelled spelled, const char *path, uint64_t *hash, struct error *error)
{
    if (!*path)
        return spelled_is_given(spelled) ? hash_value(spelled, hash, error) ?: 1 : 0;
    if (*path != '.' || !json_is_object(spelled.value))
        return 0;
    CLEANUP(json_members_free)
    struct json_members members = {.text = spelled.text, .size = spelled.size};
    int more = 0, found = 0;
    while (found == 0 && (more = json_members_next(&members, error)) > 0) {
        size_t length = json_string_length(members.key);
        if (strncmp(path + 1, json_string_value(members.key), length) == 0)
            found = hash_path(spelled_member(&members), path + 1 + length, hash, error);
    }
    return found ?: more;
}

static int try_path(const struct sample *sample, const char *path, enum group_source source,
                    struct group_key *key, struct error *error)
{
    int found = hash_path(sample->fields[SAMPLE_META], path + strlen(ROOT), &key->hash, error);
    key->source = found > 0 ? source : GROUP_BY_NOTHING;
    return found;
}

int group_key_find(const struct sample *sample, const char *path, struct group_key *key,
                   struct error *error)
{
    *key = (struct group_key){0};
    int found = path ? try_path(sample, path, GROUP_BY_PATH, key, error)
                     : try_path(sample, ROOT ".task_id", GROUP_BY_TASK_ID, key, error)
                           ?: try_path(sample, ROOT, GROUP_BY_META, key, error);
    return MIN(found, 0);
}
