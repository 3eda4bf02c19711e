#include "mayfly/job/cases.h"

#include <ctype.h>
#include <string.h>

#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "mayfly/job/case_folder.h"
#include "mayfly/job/json_values.h"
#include "mayfly/job/mount.h"
#include "vmm/base/cleanup.h"

static int set_case_name(void *field, const char *text, struct error *error)
{
    if (strlen(text) > MAX_CASE_NAME)
        return fail(error, EINVAL, "it must be at most %d bytes", MAX_CASE_NAME);
    return set_text(field, text, error);
}

/* They are then fit for a read-only job too. */
static int confine_files(struct file_list *files, struct error *error)
{
    for (size_t i = 0; i < files->count; i++) {
        struct listed_file *file = &files->items[i];
        if ((!path_is_within(file->path, JOB_FOLDER) && !path_is_within(file->path, "/tmp")) ||
            strstr(file->path, "/../"))
            return fail(error, EINVAL,
                        "%s: a case's file goes under " JOB_FOLDER " or /tmp, with no '..'",
                        escaped(file->path).text);
        file->mode |= ENTRY_THROUGH_NO_LINK;
    }
    return 0;
}

static int read_case_member(struct test_case *each, const struct json_members *member,
                            struct error *error)
{
    const char *key = json_string_value(member->key);
    json_t *value = member->value;
    /* A function may be expected to return null. */
    struct bytes *verbatim = key_is(key, "expected") ? &each->expected_json
                             : key_is(key, "args")   ? &each->args_json
                                                     : NULL;
    if (verbatim == &each->args_json && json_is_null(value) && !member->lacks_number)
        return 0;
    if (verbatim == &each->args_json && !json_is_array(value))
        return fail(error, EINVAL, "it must be an array");
    if (verbatim) {
        bytes_free(verbatim);
        return bytes_append(verbatim, member->value_text, member->value_size);
    }
    TRY(json_members_check_numbers(member, error));
    if (key_is(key, "stdin") || key_is(key, "expected_stdout"))
        return json_is_null(value)
                   ? 0
                   : read_bytes(key_is(key, "stdin") ? &each->input : &each->expected, value,
                                error);
    if (key_is(key, "name"))
        return json_is_null(value) ? 0 : read_scalar(set_case_name, &each->name, value, error);
    if (key_is(key, "timeout"))
        return json_is_null(value) ? 0 : read_scalar(set_duration, &each->timeout_ns, value, error);
    if (key_is(key, "files") || key_is(key, "files_base64"))
        return json_is_null(value) ? 0
                                   : (key_is(key, "files") ? read_files : read_files_base64)(
                                         &each->files, value, error);
    return -ENOKEY;
}

static int read_case(struct test_case *each, const struct json_members *element,
                     struct error *error)
{
    if (!json_is_object(element->value))
        return fail(error, EINVAL, "it must be an object");
    CLEANUP(json_members_free) struct json_members members = json_members_within(element);
    int more;
    while ((more = json_members_next(&members, error)) > 0) {
        int status = read_case_member(each, &members, error);
        const struct escaped_text key = escaped(json_string_value(members.key));
        if (status == -ENOKEY)
            return fail(
                error, EINVAL,
                "unknown key \"%s\": a case has \"stdin\" and \"expected_stdout\", or \"args\" and "
                "\"expected\", and may have \"name\", \"files\" and \"timeout\"",
                key.text);
        if (status < 0)
            return fail_within(error, status, "\"%s\"", key.text);
    }
    return more ?: confine_files(&each->files, error);
}

int cases_read(struct cases *cases, const struct json_members *member, struct error *error)
{
    size_t count = json_array_size(member->value);
    if (count == 0 || count > MAX_CASES)
        return fail(error, EINVAL, "it must be an array of 1 to %d cases", MAX_CASES);
    if (!(cases->items = calloc(count, sizeof *cases->items)))
        return -ENOMEM;
    cases->count = count;
    CLEANUP(json_members_free) struct json_members elements = json_members_within(member);
    for (size_t i = 0; i < count; i++) {
        int status = MIN(json_members_next(&elements, error), 0)
                         ?: read_case(&cases->items[i], &elements, error);
        if (status < 0)
            return fail_within(error, status, "case %zu", i + 1);
    }
    return 0;
}

static int set_protocol(void *field, const char *text, struct error *error)
{
    *(enum judge_protocol *)field = key_is(text, "icpc") ? PROTOCOL_ICPC : PROTOCOL_TESTLIB;
    return key_is(text, "icpc") || key_is(text, "testlib")
               ? 0
               : fail(error, EINVAL, "it must be \"testlib\" or \"icpc\"");
}

static int read_judge_member(struct judge_program *judge, const char *key, json_t *value,
                             struct error *error)
{
    static const char *const settings[] = {"lang", "image", "timeout", "compile_timeout"};
    struct job *job = judge->job;
    if (key_is(key, "code"))
        return read_bytes(&job->code, value, error);
    if (key_is(key, "protocol"))
        return read_scalar(set_protocol, &judge->protocol, value, error);
    if (key_is(key, "args") || key_is(key, "compile_args"))
        return read_words(key_is(key, "args") ? &job->args : &job->compile_args, value, error);
    if (key_is(key, "files") || key_is(key, "files_base64"))
        return (key_is(key, "files") ? read_files : read_files_base64)(&job->inputs, value, error);
    for (size_t i = 0; i < ARRAY_LENGTH(settings); i++)
        for (const struct setting *each = job_settings; each->set && key_is(key, settings[i]);
             each++)
            if (each->key && strcmp(each->key, settings[i]) == 0)
                return read_scalar(each->set, (char *)job + each->offset, value, error);
    return fail(error, EINVAL,
                "the keys are lang, code, protocol, args, files, files_base64, image, timeout, "
                "compile_args and compile_timeout");
}

int judge_program_read(void *field, json_t *value, struct error *error)
{
    struct judge_program *judge = field;
    if (!(judge->job = calloc(1, sizeof *judge->job)))
        return -ENOMEM;
    judge->job->is_judge = true;
    const char *key;
    json_t *each;
    json_object_foreach (value, key, each) {
        int status = json_is_null(each) ? 0 : read_judge_member(judge, key, each, error);
        if (status < 0)
            return fail_within(error, status, "\"%s\"", escaped(key).text);
    }
    if (!judge->job->lang || !judge->job->code.data)
        return fail(error, EINVAL, "it must be an object with \"lang\" and \"code\"");
    return 0;
}

/* It goes into source code, so it can be nothing but names. */
static bool is_function_name(const char *name)
{
    const char *dot = strchr(name, '.');
    for (const char *at = name; *at; at++)
        if (at != dot && !isalnum((unsigned char)*at) && !strchr("_$", *at) &&
            (unsigned char)*at < 0x80)
            return false;
    return dot != name && !isdigit((unsigned char)name[0]) && (!dot || dot[1]) &&
           strlen(name) <= NAME_MAX;
}

static int complete_case(struct test_case *each, const struct job *job, struct error *error)
{
    if (job->function)
        return each->expected_json.data && !each->expected.data
                   ? 0
                   : fail(
                         error, EINVAL,
                         "with \"function\" it needs \"expected\", and has no \"expected_stdout\"");
    if (each->expected_json.data)
        return fail(error, EINVAL,
                    "\"expected\" needs \"function\": for output, write \"expected_stdout\"");
    if (!each->expected.data && !job_has_judge(job))
        return fail(error, EINVAL, "it needs \"expected_stdout\"");
    if (!each->args_json.data)
        return 0;
    json_auto_t *words =
        json_parse(&each->args_json, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
    int status = read_words(&each->args, words, error);
    return status < 0 ? fail_within(error, status, "\"args\"") : 0;
}

/* A judge has the files of --in too, such as a header that every one of them includes. */
static int complete_judge(struct job *judge, const struct job *job)
{
    for (size_t i = 0; judge && i < job->inputs.count && job->inputs.items[i].is_default; i++)
        TRY(file_list_add_default(&judge->inputs, &job->inputs.items[i]));
    return 0;
}

int cases_complete(struct job *job, struct error *error)
{
    struct cases *cases = &job->cases;
    if (job->function && !is_function_name(job->function))
        return fail(error, EINVAL, "\"function\" must be a name such as \"f\" or \"Solution.f\"");
    if (job->function && (!job->code.data || job->test.data || job_has_judge(job) || !cases->count))
        return fail(error, EINVAL,
                    "\"function\" needs \"code\" and \"cases\", and cannot go with \"test\", "
                    "\"checker\" or \"interactor\"");
    if (job_has_judge(job) && !cases->count && !cases->folder)
        return fail(error, EINVAL,
                    "\"checker\" and \"interactor\" need \"cases\" or \"cases_from\"");
    if (job->checker.job && job->interactor.job && job->interactor.protocol == PROTOCOL_ICPC)
        return fail(error, EINVAL,
                    "an \"icpc\" interactor leaves nothing for a \"checker\" to judge");
    if (cases->folder && cases->count)
        return fail(error, EINVAL, "a job has \"cases\" or \"cases_from\", not both");
    for (size_t i = 0; i < cases->count; i++) {
        int status = complete_case(&cases->items[i], job, error);
        if (status < 0)
            return fail_within(error, status, "\"cases\": case %zu", i + 1);
    }
    TRY(complete_judge(job->checker.job, job) ?: complete_judge(job->interactor.job, job));
    int status = cases->folder ? case_folder_list(job, error) : 0;
    return status < 0 ? fail_within(error, -EINVAL, "\"cases_from\"") : 0;
}

int64_t cases_longest_timeout_ns(const struct cases *cases)
{
    int64_t longest = 0;
    for (size_t i = 0; i < cases->count; i++)
        longest = MAX(longest, cases->items[i].timeout_ns);
    return longest;
}

void cases_free(struct cases *cases)
{
    for (struct test_case *each = cases->items; cases->count-- > 0; each++) {
        free(each->name);
        bytes_free(&each->input);
        bytes_free(&each->expected);
        bytes_free(&each->args_json);
        bytes_free(&each->expected_json);
        file_list_free(&each->files);
        texts_free(&each->args);
    }
    free(cases->items);
    free(cases->folder);
    free(cases->root);
    *cases = (struct cases){0};
}
