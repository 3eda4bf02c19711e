#include "mayfly/job/secret.h"

#include <ctype.h>
#include <sodium/crypto_hash_sha256.h>
#include <sodium/utils.h>
#include <stdio.h>
#include <string.h>

#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "mayfly/job/destination.h"
#include "vmm/base/cleanup.h"

#define MAX_NAME_LENGTH 128
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
#define WHITE_SPACE " \t\r\n"
#define SHAPE "{\"name\": NAME, \"value\": TEXT, \"destinations\": [HOST:PORT, ...]}"

static void secret_free(struct secret *secret)
{
    if (secret->value)
        explicit_bzero(secret->value, strlen(secret->value));
    free(secret->value);
    free(secret->name);
    texts_free(&secret->destinations);
    *secret = (struct secret){0};
}

static struct secret *find(const struct secrets *secrets, const char *name)
{
    for (size_t i = 0; name && i < secrets->count; i++)
        if (strcmp(secrets->items[i].name, name) == 0)
            return &secrets->items[i];
    return NULL;
}

/* Moves `secret` into the list, in the place of any other of its name. */
static int keep(struct secrets *secrets, struct secret *secret, struct error *error)
{
    struct secret *place = find(secrets, secret->name);
    if (!place && secrets->count == MAX_SECRETS)
        return fail(error, E2BIG, "there are more than %d secrets", MAX_SECRETS);
    if (!secrets->items && !(secrets->items = calloc(MAX_SECRETS, sizeof *secrets->items)))
        return fail_errno(error, "cannot keep the secret");
    place = place ?: &secrets->items[secrets->count++];
    secret_free(place);
    *place = *secret;
    *secret = (struct secret){0};
    return 0;
}

/* A name that is wrong may well be a value in the wrong place, so it is not repeated either. */
static int set_secret_name(struct secret *secret, const char *name, size_t length,
                           struct error *error)
{
    if (length == 0 || length > MAX_NAME_LENGTH || strspn(name, NAME_CHARACTERS) < length ||
        isdigit((unsigned char)name[0]))
        return fail(error, EINVAL,
                    "a secret's name is that of a variable, such as API_KEY: up to %d letters, "
                    "digits and '_'",
                    MAX_NAME_LENGTH);
    return (secret->name = strndup(name, length)) ? 0 : fail_errno(error, "cannot keep the secret");
}

/* A value read from a file ends in a newline, and no header can begin or end with space. */
static int set_value(struct secret *secret, const char *value, size_t size, struct error *error)
{
    size_t start = strspn(value, WHITE_SPACE);
    while (size > start && value[size - 1] && strchr(WHITE_SPACE, value[size - 1]))
        size--;
    if (size == start || size - start > MAX_SECRET_BYTES)
        return fail(error, EINVAL, "the value of %s must be from 1 to %d bytes long", secret->name,
                    MAX_SECRET_BYTES);
    for (size_t i = start; i < size; i++)
        if (iscntrl((unsigned char)value[i]))
            return fail(error, EINVAL,
                        "the value of %s has a line break or another control character, which an "
                        "HTTP header cannot carry",
                        secret->name);
    if (!text_is_utf8(value + start, size - start))
        return fail(error, EINVAL, "the value of %s is not UTF-8", secret->name);
    secret->value = strndup(value + start, size - start);
    return secret->value ? 0 : fail_errno(error, "cannot keep the secret");
}

static int add_destination(struct secret *secret, const char *text, struct error *error)
{
    struct destination destination;
    TRY(destination_parse(&destination, text, error));
    if (destination.kind == DESTINATION_ANY)
        return fail(error, EINVAL, "%s would go to any server that the job chose: name a host",
                    secret->name);
    TRY(set_destination(&secret->destinations, text, error));
    if (secret->destinations.count > MAX_SECRET_DESTINATIONS)
        return fail(error, E2BIG, "%s has more than %d destinations: use *.DOMAIN:PORT",
                    secret->name, MAX_SECRET_DESTINATIONS);
    return 0;
}

int secrets_add_option(struct secrets *secrets, const char *text, struct error *error)
{
    const char *at = strchr(text, '@');
    if (at && strchr(at, ','))
        return fail(error, EINVAL, "give the option once for each destination");
    if (!at || memchr(text, '=', (size_t)(at - text)))
        return fail(error, EINVAL,
                    "give NAME@HOST:PORT, such as API_KEY@api.example:443, with the value in the "
                    "host's variable NAME");
    CLEANUP(secret_free) struct secret secret = {0};
    TRY(set_secret_name(&secret, text, (size_t)(at - text), error));
    struct secret *earlier = find(secrets, secret.name);
    if (earlier)
        return add_destination(earlier, at + 1, error);
    TRY(add_destination(&secret, at + 1, error));
    const char *value = getenv(secret.name);
    if (!value)
        return fail(error, EINVAL, "the host has no variable %s: export it first", secret.name);
    TRY(set_value(&secret, value, strlen(value), error));
    unsetenv(secret.name);
    return keep(secrets, &secret, error);
}

static int add_destinations(struct secret *secret, const json_t *array, struct error *error)
{
    if (json_array_size(array) == 0)
        return fail(error, EINVAL, "the \"destinations\" of %s must be an array of HOST:PORT",
                    secret->name);
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *item = json_array_get(array, i);
        const char *text = json_string_value(item);
        if (!text || strlen(text) != json_string_length(item))
            return fail(error, EINVAL, "each destination of %s must be HOST:PORT", secret->name);
        TRY(add_destination(secret, text, error));
    }
    return 0;
}

static int add_object(struct secrets *secrets, const json_t *object, struct error *error)
{
    const json_t *name = json_object_get(object, "name"), *value = json_object_get(object, "value");
    const json_t *destinations = json_object_get(object, "destinations");
    if (!json_is_string(name) || !json_is_string(value) || !destinations ||
        json_object_size(object) != 3)
        return fail(error, EINVAL, "each must be " SHAPE "; nothing is taken from the host");
    CLEANUP(secret_free) struct secret secret = {0};
    TRY(set_secret_name(&secret, json_string_value(name), json_string_length(name), error));
    const struct secret *earlier = find(secrets, secret.name);
    if (earlier && !earlier->is_default)
        return fail(error, EINVAL, "%s is given twice", secret.name);
    TRY(set_value(&secret, json_string_value(value), json_string_length(value), error));
    TRY(add_destinations(&secret, destinations, error));
    return keep(secrets, &secret, error);
}

static bool share_a_destination(const struct secret *one, const struct secret *other)
{
    struct destination each;
    for (size_t i = 0; i < one->destinations.count; i++)
        if (destination_parse(&each, one->destinations.items[i], &(struct error){0}) == 0 &&
            destinations_cover(&other->destinations, &each))
            return true;
    return false;
}

/* With a value of its own choosing that overlaps the other in a reply, a job could have only its
 * own replaced, and read what is left of the other. */
static int check_apart_from_defaults(const struct secrets *secrets, struct error *error)
{
    for (size_t i = 0; i < secrets->count; i++)
        for (size_t j = 0; j < secrets->count; j++) {
            const struct secret *own = &secrets->items[i], *given = &secrets->items[j];
            if (!own->is_default && given->is_default &&
                (share_a_destination(own, given) || share_a_destination(given, own)))
                return fail(
                    error, EINVAL,
                    "%s cannot share a destination with %s, which comes from --secret: give "
                    "both in the same way",
                    own->name, given->name);
        }
    return 0;
}

int secrets_add_json(struct secrets *secrets, json_t *array, struct error *error)
{
    if (!json_is_array(array))
        return fail(error, EINVAL, "it must be an array of " SHAPE);
    for (size_t i = 0; i < json_array_size(array); i++)
        TRY(add_object(secrets, json_array_get(array, i), error));
    return check_apart_from_defaults(secrets, error);
}

int secrets_check_env(const struct secrets *secrets, const struct texts *env, struct error *error)
{
    for (size_t i = 0; i < secrets->count; i++) {
        const char *name = secrets->items[i].name;
        size_t length = strlen(name);
        for (size_t j = 0; j < env->count; j++)
            if (strncmp(env->items[j], name, length) == 0 && env->items[j][length] == '=')
                return fail(
                    error, EINVAL,
                    "the variable %s cannot be set, since it holds the placeholder of a secret",
                    name);
    }
    return 0;
}

int secrets_add_defaults(struct secrets *secrets, const struct secrets *defaults)
{
    for (size_t i = 0; i < defaults->count; i++) {
        const struct secret *each = &defaults->items[i];
        CLEANUP(secret_free)
        struct secret copy = {strdup(each->name), strdup(each->value), .is_default = true};
        if (!copy.name || !copy.value)
            return -ENOMEM;
        TRY(texts_add_all(&copy.destinations, &each->destinations));
        TRY(keep(secrets, &copy, &(struct error){0}));
    }
    return 0;
}

static json_t *to_json(const struct secrets *secrets, bool with_values)
{
    json_auto_t *array = json_array();
    for (size_t i = 0; i < secrets->count; i++) {
        const struct secret *each = &secrets->items[i];
        json_t *object =
            json_pack("{ss ss* so}", "name", each->name, "value", with_values ? each->value : NULL,
                      "destinations", json_texts(&each->destinations));
        if (json_array_append_new(array, object) < 0)
            return NULL;
    }
    return json_incref(array);
}

json_t *secrets_with_values(const struct secrets *secrets)
{
    return to_json(secrets, true);
}

json_t *secrets_describe(const struct secrets *secrets)
{
    return to_json(secrets, false);
}

int secrets_read_description(struct secrets *secrets, const json_t *array)
{
    struct error unused;
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *object = json_array_get(array, i), *name = json_object_get(object, "name");
        CLEANUP(secret_free) struct secret secret = {0};
        TRY(set_secret_name(&secret, json_string_value(name) ?: "", json_string_length(name),
                            &unused));
        TRY(add_destinations(&secret, json_object_get(object, "destinations"), &unused));
        TRY(keep(secrets, &secret, &unused));
    }
    return 0;
}

int secrets_allow(const struct secrets *secrets, struct texts *allow, struct error *error)
{
    for (size_t i = 0; i < secrets->count; i++) {
        const struct secret *each = &secrets->items[i];
        for (size_t j = 0; !each->is_default && j < each->destinations.count; j++)
            TRY(set_destination(allow, each->destinations.items[j], error));
    }
    return 0;
}

struct placeholder secret_placeholder(const struct secret *secret)
{
    unsigned char hash[crypto_hash_sha256_BYTES];
    char digits[2 * sizeof hash + 1];
    struct placeholder placeholder;
    crypto_hash_sha256(hash, (const unsigned char *)secret->name, strlen(secret->name));
    snprintf(placeholder.text, sizeof placeholder.text, "mayfly_secret_%.32s",
             sodium_bin2hex(digits, sizeof digits, hash, sizeof hash));
    return placeholder;
}

void secrets_free(struct secrets *secrets)
{
    for (size_t i = 0; i < secrets->count; i++)
        secret_free(&secrets->items[i]);
    free(secrets->items);
    *secrets = (struct secrets){0};
}
