#include "mayfly/job/job_json.h"

#include <string.h>

#include "mayfly/common/json_members.h"
#include "mayfly/common/json_tokens.h"
#include "mayfly/common/text.h"
#include "mayfly/job/json_values.h"
#include "vmm/base/cleanup.h"

#define MAX_KEYS 64
#define MAX_ID_BYTES 1024
#define META_PIECE_BYTES (16 << 10)

/* One of `read` and `set` is set, but for the keys that need the text of their value. */
struct key {
    const char *name;
    json_reader *read;
    setter *set;
    size_t offset;
};

#define FIELD(name) offsetof(struct job, name)

/* Beside those of job_settings and exec_settings. */
static const struct key own_keys[] = {
    {.name = "id"},
    {.name = "meta"},
    {"code", read_bytes, NULL, FIELD(code)},
    {"command", read_command, NULL, FIELD(command)},
    {"args", read_words, NULL, FIELD(args)},
    {"stdin", read_bytes, NULL, FIELD(input)},
    {"stdin_base64", read_base64, NULL, FIELD(input)},
    {"env", read_env, NULL, FIELD(env)},
    {"files", read_files, NULL, FIELD(inputs)},
    {"files_base64", read_files_base64, NULL, FIELD(inputs)},
    {"compile_args", read_words, NULL, FIELD(compile_args)},
    {"allow", read_destinations, NULL, FIELD(allow)},
    {"secrets", read_secrets, NULL, FIELD(secrets)},
    {"fetch", read_paths, NULL, FIELD(fetch)},
    {"test", read_bytes, NULL, FIELD(test)},
    {.name = "cases"},
    {"cases_from", NULL, set_text, FIELD(cases.folder)},
    {"function", NULL, set_text, FIELD(function)},
    {"as_module", NULL, set_flag, FIELD(as_module)},
    {"checker", judge_program_read, NULL, FIELD(checker)},
    {"interactor", judge_program_read, NULL, FIELD(interactor)},
    {"compare", read_comparison, NULL, FIELD(comparison)},
    {"fail_fast", NULL, set_flag, FIELD(fail_fast)},
};

struct job_reader {
    struct job *job;
    struct job_label *label;
    const struct bytes *text;
    const struct blob_room *room;
    struct key keys[MAX_KEYS];
    size_t key_count;
    bool seen[MAX_KEYS];
};

static void add_keys(struct job_reader *reading, const struct setting *settings)
{
    for (const struct setting *each = settings; each->set && reading->key_count < MAX_KEYS; each++)
        if (each->key)
            reading->keys[reading->key_count++] =
                (struct key){each->key, NULL, each->set, each->offset};
}

static void list_keys(struct job_reader *reading)
{
    memcpy(reading->keys, own_keys, sizeof own_keys);
    reading->key_count = ARRAY_LENGTH(own_keys);
    add_keys(reading, job_settings);
    add_keys(reading, exec_settings);
}

/* A key that begins with a known one, as "language" and "timeout_s" do, is nearest to that. */
static size_t distance_to(const char *typed, const char *known)
{
    return strncasecmp(typed, known, strlen(known)) == 0 ? 1 : text_distance(typed, known);
}

static int find_key(const struct job_reader *reading, const char *typed, struct error *error)
{
    for (size_t i = 0; i < reading->key_count; i++)
        if (key_is(typed, reading->keys[i].name))
            return (int)i;
    const char *nearest = reading->keys[0].name;
    for (size_t i = 1; i < reading->key_count; i++)
        if (distance_to(typed, reading->keys[i].name) < distance_to(typed, nearest))
            nearest = reading->keys[i].name;
    return fail(error, EINVAL,
                "unknown key \"%s\": the nearest is \"%s\", and data of your own goes in \"meta\"",
                escaped(typed).text, nearest);
}

static int read_id(struct job_label *label, const struct json_members *member, struct error *error)
{
    const json_t *value = member->value;
    const char *text = json_string_value(value) ?: member->value_text;
    size_t size = json_is_string(value) ? json_string_length(value) : member->value_size;
    if (!json_is_string(value) && !json_is_number(value))
        return fail(error, EINVAL, "it must be a string or a number");
    if (size > MAX_ID_BYTES || memchr(text, '\0', size))
        return fail(error, EINVAL, "it must be at most %d bytes, with no NUL", MAX_ID_BYTES);
    return (label->id = strndup(text, size)) ? 0 : -ENOMEM;
}

static int copy_meta(struct job_reader *reading, const struct bytes *text,
                     const struct blob_room *room)
{
    char piece[META_PIECE_BYTES];
    for (size_t at = 0; at < text->size; at += sizeof piece) {
        size_t size = MIN(sizeof piece, text->size - at);
        memcpy(piece, text->data + at, size);
        bytes_evict(reading->text);
        /* In valid JSON these can only be white space. */
        for (size_t i = 0; i < size; i++)
            if (piece[i] == '\r' || piece[i] == '\n')
                piece[i] = ' ';
        int status = blob_append(&reading->label->meta, room, piece, size);
        if (status < 0) {
            blob_free(&reading->label->meta);
            return status;
        }
    }
    return 0;
}

static int read_meta(struct job_reader *reading, const struct json_members *member)
{
    CLEANUP(bytes_free) struct bytes repaired = {0};
    if (member->is_repaired)
        TRY(json_repair(&(struct json_repair){0}, member->value_text, member->value_size,
                        sink_to_bytes(&repaired)));
    const struct bytes *text =
        member->is_repaired
            ? &repaired
            : &(struct bytes){.data = (char *)member->value_text, .size = member->value_size};
    if (copy_meta(reading, text, reading->room) == 0)
        return 0;
    reading->job->lacked_disk = true;
    return copy_meta(reading, text, NULL);
}

static int read_value(struct job_reader *reading, const struct key *key,
                      const struct json_members *member, struct error *error)
{
    void *field = (char *)reading->job + key->offset;
    if (strcmp(key->name, "meta") == 0)
        return read_meta(reading, member);
    if (strcmp(key->name, "cases") == 0)
        return cases_read(&reading->job->cases, member, error);
    TRY(json_members_check_numbers(member, error));
    if (key->read)
        return key->read(field, member->value, error);
    return key->set ? read_scalar(key->set, field, member->value, error)
                    : read_id(reading->label, member, error);
}

static int read_member(struct job_reader *reading, const struct json_members *member,
                       struct error *error)
{
    int index = find_key(reading, json_string_value(member->key), error);
    TRY(index);
    const struct key *key = &reading->keys[index];
    if (json_is_null(member->value) && !member->lacks_number)
        return 0;
    if (reading->seen[index])
        return fail(error, EINVAL, "\"%s\" is given twice", key->name);
    reading->seen[index] = true;
    int status = read_value(reading, key, member, error);
    return status < 0 ? fail_within(error, status, "\"%s\"", key->name) : 0;
}

void job_label_take_id(struct job_label *label, const struct id_finder *finder)
{
    CLEANUP(json_members_free)
    struct json_members only = {.text = finder->text, .size = finder->size};
    struct error unused;
    if (finder->has_found && json_members_next(&only, &unused) > 0)
        read_id(label, &only, &unused);
}

/* Reads on after a bad member, so that even an invalid job's result has its label. */
static int read_members(struct job_reader *reading, struct error *error)
{
    const struct bytes *text = reading->text;
    CLEANUP(json_members_free)
    struct json_members members = {
        .text = text->data, .size = text->size, .mapping = text->mapping, .is_lenient = true};
    struct error later;
    int first_failure = 0, more, left = 4 * MAX_KEYS;
    while ((more = json_members_next(&members, first_failure ? &later : error)) > 0) {
        int status = read_member(reading, &members, first_failure ? &later : error);
        first_failure = first_failure ?: status;
        if (first_failure && --left == 0)
            break;
    }
    if (more == -E2BIG) {
        struct id_finder finder = {0};
        id_finder_feed(&finder, text->data, text->size);
        bytes_evict(text);
        job_label_take_id(reading->label, &finder);
        more = -EINVAL;
    }
    return first_failure ?: more;
}

static int check_whole(const struct job *job, struct error *error)
{
    if (job->code.data && job->command.count > 0)
        return fail(error, EINVAL, "a job has \"code\" or \"command\", not both");
    if (!job->code.data && job->command.count == 0)
        return fail(error, EINVAL, "a job needs \"lang\" with \"code\", or \"command\"");
    if (job->code.data && !job->lang)
        return fail(error, EINVAL, "\"code\" needs \"lang\"");
    if (job->test.data && !job->code.data)
        return fail(error, EINVAL, "\"test\" needs \"code\"");
    if (job->as_module && !job->code.data)
        return fail(error, EINVAL, "\"as_module\" needs \"code\"");
    if (job->cases.count > 0 && job->input.size > 0)
        return fail(error, EINVAL, "a job with \"cases\" has no \"stdin\" but each case's own");
    if (job->cases.count > 0 && job->fetch.count > 0)
        return fail(error, EINVAL, "a job with \"cases\" returns no files: leave out \"fetch\"");
    return 0;
}

int job_keys_from_text(struct job *job, struct job_label *label, const struct bytes *text,
                       const struct job *defaults, const struct blob_room *room,
                       struct error *error)
{
    TRY(job_take_defaults(job, defaults));
    struct job_reader reading = {.job = job, .label = label, .text = text, .room = room};
    list_keys(&reading);
    TRY(read_members(&reading, error));
    TRY(secrets_allow(&job->secrets, &job->allow, error));
    TRY(cases_complete(job, error));
    job_set_aside(job, room);
    return 0;
}

int job_from_text(struct job *job, struct job_label *label, const struct bytes *text,
                  const struct job *defaults, const struct blob_room *room, struct error *error)
{
    TRY(job_keys_from_text(job, label, text, defaults, room, error));
    return check_whole(job, error);
}

int job_from_json(struct job *job, struct job_label *label, const char *text, size_t size,
                  const struct job *defaults, struct error *error)
{
    const struct bytes borrowed = {.data = (char *)text, .size = size};
    return job_from_text(job, label, &borrowed, defaults, NULL, error);
}

void job_label_free(struct job_label *label)
{
    free(TAKE(label->id));
    blob_free(&label->meta);
}
