#include "mayfly/policy/filter.h"

#include <stdio.h>
#include <string.h>

#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "vmm/base/cleanup.h"

/* Each case has a copy of this much. */
#define MAX_COMMAND_CONTEXT 256

#define MAX_MATCH_SHOWN 400
#define MATCH_CONTEXT 80

const struct bytes *candidate_code(const struct candidate *candidate)
{
    const struct job *job = candidate->job;
    return job->test.data || job->function ? &job->code : &candidate->plan->source.file.content;
}

const struct texts *candidate_words(const struct candidate *candidate)
{
    return candidate->job->code.data ? &candidate->job->args : &candidate->plan->task.argv;
}

static bool is_as_wanted(enum wanted wanted, bool fact)
{
    return wanted == WANTED_EITHER || (wanted == WANTED_TRUE) == fact;
}

static bool is_listed(const struct texts *list, const char *name)
{
    for (size_t i = 0; name && i < list->count; i++)
        if (strcmp(list->items[i], name) == 0)
            return true;
    return list->count == 0;
}

static bool is_root(const char *user)
{
    size_t length = strcspn(user, ":");
    return strspn(user, "+0") == length || (length == 4 && strncmp(user, "root", 4) == 0);
}

/* Under read_only the agent lets no program gain privileges. */
static bool may_be_root(const struct plan *plan)
{
    return is_root(plan->task.user) || (!plan->task.limits.read_only && plan_has_sudo(plan));
}

static bool is_above(const struct candidate *candidate, const struct limits *above)
{
    const struct task *task = &candidate->plan->task;
    int64_t timeout_ns =
        candidate->job->detach ? task->detached_ns ?: INT64_MAX : task->limits.timeout_ns;
    timeout_ns = MAX(timeout_ns, cases_longest_timeout_ns(&candidate->job->cases));
    return task->limits.memory_bytes > above->memory_bytes && task->limits.cpus > above->cpus &&
           task->limits.disk_bytes > above->disk_bytes && timeout_ns > above->timeout_ns;
}

static bool has_files(const struct job *job)
{
    bool any = job->inputs.count > 0;
    for (size_t i = 0; i < job->cases.count; i++)
        any |= job->cases.items[i].files.count > 0;
    return any;
}

/* A port that is opened later gives the network to a sandbox that may have had any files, and have
 * run anything. So a rule about the network is not got round by a condition on those. */
static bool is_that_kind_of_work(const struct rule *rule, const struct candidate *candidate)
{
    const struct conditions *when = &rule->when;
    if (candidate->operation == OPERATION_PORT && when->network == WANTED_TRUE && !rule->pattern)
        return true;
    return (when->files == WANTED_EITHER || is_as_wanted(when->files, has_files(candidate->job))) &&
           is_as_wanted(when->streamed_stdin, candidate->streamed_stdin) &&
           (!when->operations || when->operations & 1u << candidate->operation) &&
           is_listed(&when->languages, candidate->plan->source.language.name);
}

static bool conditions_hold(const struct rule *rule, const struct candidate *candidate)
{
    const struct conditions *when = &rule->when;
    const struct job *job = candidate->job;
    const struct plan *plan = candidate->plan;
    return is_as_wanted(when->network, plan->has_network) &&
           is_that_kind_of_work(rule, candidate) &&
           (when->root == WANTED_EITHER || is_as_wanted(when->root, may_be_root(plan))) &&
           is_listed(&when->tenants, job_tenant(job)) &&
           (is_listed(&when->levels, plan->level->name) ||
            is_listed(&when->levels, isolation_base(plan->level)->name)) &&
           is_listed(&when->images, plan->image_name) && is_above(candidate, &when->above);
}

static bool searches(const struct rule *rule, enum part part)
{
    return rule->pattern && (!rule->parts || rule->parts & 1u << part);
}

bool filter_needs_files(const struct policy *policy, const struct candidate *candidate)
{
    for (int layer = 0; layer < POLICY_LAYERS; layer++) {
        const struct policy_file *file = &policy->files[layer];
        for (const struct rule *rule = file->rules; rule < file->rules + file->rule_count; rule++)
            if ((rule->action == ACTION_APPROVE || searches(rule, PART_FILES)) &&
                conditions_hold(rule, candidate))
                return true;
    }
    return false;
}

/* One piece of a job. It is called `kind` followed by `name`. */
struct job_text {
    enum part part;
    const char *kind;
    const char *name;
    const char *text;
    size_t size;
};

/* Starts as all zeros. */
struct passages {
    struct bytes list; /* of struct job_text */
    struct bytes lines[2];
    struct texts case_lines;
    uint64_t size;
};

static void passages_free(struct passages *passages)
{
    bytes_free(&passages->list);
    texts_free(&passages->case_lines);
    bytes_free(&passages->lines[0]);
    bytes_free(&passages->lines[1]);
}

static int add(struct passages *passages, enum part part, const char *kind, const char *name,
               const char *text, size_t size)
{
    const struct job_text passage = {part, kind, name, text, size};
    passages->size += size;
    return size == 0 ? 0 : bytes_append(&passages->list, &passage, sizeof passage);
}

static int add_bytes(struct passages *passages, enum part part, const char *kind,
                     const struct bytes *bytes)
{
    return add(passages, part, kind, "", bytes->data, bytes->size);
}

static int add_words(struct passages *passages, const char *kind, const struct texts *words,
                     struct bytes *line)
{
    for (size_t i = 0; i < words->count; i++) {
        TRY(bytes_append_text(line, i > 0 ? " " : ""));
        TRY(bytes_append_text(line, words->items[i]));
    }
    return add_bytes(passages, PART_COMMAND, kind, line);
}

static int add_files(struct passages *passages, const struct file_list *files)
{
    for (size_t i = 0; i < files->count; i++) {
        const struct listed_file *file = &files->items[i];
        TRY(add(passages, PART_FILES, "the name ", file->path, file->path, strlen(file->path)));
        TRY(add(passages, PART_FILES, "the file ", file->path, file->content.data,
                file->content.size));
    }
    return 0;
}

/* Its arguments are searched with the end of the command that they follow. */
static int add_case(struct passages *passages, const struct candidate *candidate,
                    const struct test_case *each)
{
    const struct job *job = candidate->job;
    TRY(add_bytes(passages, PART_STDIN, "a case's stdin", &each->input));
    if (job->function)
        TRY(add_bytes(passages, PART_STDIN, "a case's arguments", &each->args_json));
    if (each->args.count == 0)
        return add_files(passages, &each->files);
    CLEANUP(bytes_free) struct bytes line = {0};
    const struct texts *words = candidate_words(candidate);
    for (size_t i = 0; i < words->count - job->args.count; i++)
        TRY(bytes_append_format(&line, "%s ", words->items[i]));
    bytes_drop(&line, line.size - MIN(line.size, MAX_COMMAND_CONTEXT));
    for (size_t i = 0; i < each->args.count; i++)
        TRY(bytes_append_format(&line, "%s%s", i > 0 ? " " : "", each->args.items[i]));
    TRY(texts_add(&passages->case_lines, line.data));
    TRY(add(passages, PART_COMMAND, "a case's arguments", "",
            passages->case_lines.items[passages->case_lines.count - 1], line.size));
    return add_files(passages, &each->files);
}

static int add_judge(struct passages *passages, const char *kind, const struct job *judge)
{
    return !judge ? 0 : add_bytes(passages, PART_CODE, kind, &judge->code) ?: add_files(passages, &judge->inputs);
}

static int gather(struct passages *passages, const struct candidate *candidate)
{
    const struct job *job = candidate->job;
    TRY(add_bytes(passages, PART_CODE, "the code", candidate_code(candidate)));
    TRY(add_bytes(passages, PART_CODE, "the test", &job->test));
    TRY(add_words(passages, job->code.data ? "the arguments" : "the command",
                  candidate_words(candidate), &passages->lines[0]));
    TRY(add_words(passages, "the compiler's arguments", &job->compile_args, &passages->lines[1]));
    for (size_t i = 0; i < job->env.count; i++)
        TRY(add(passages, PART_ENV, "a variable", "", job->env.items[i],
                strlen(job->env.items[i])));
    TRY(add_bytes(passages, PART_STDIN, "stdin", &job->input));
    for (size_t i = 0; i < job->cases.count; i++)
        TRY(add_case(passages, candidate, &job->cases.items[i]));
    TRY(add_judge(passages, "the checker", job->checker.job));
    TRY(add_judge(passages, "the interactor", job->interactor.job));
    return add_files(passages, &job->inputs);
}

static void explain_match(struct hit *hit, const struct job_text *passage, size_t offset)
{
    size_t line = 1;
    const char *end = passage->text + offset;
    for (const char *at = passage->text; (at = memchr(at, '\n', (size_t)(end - at))); at++)
        line++;
    char place[32] = "";
    if (memchr(passage->text, '\n', passage->size))
        snprintf(place, sizeof place, "line %zu of ", line);
    snprintf(hit->reason, sizeof hit->reason, "its pattern matches %s%s%s", place, passage->kind,
             escaped(passage->name).text);
}

/* The nearest place, at or before `at`, that is not inside a character. */
static const char *whole_at(const struct job_text *passage, size_t at)
{
    return passage->text + text_whole_length(passage->text, MIN(at, passage->size));
}

static json_t *describe_match(const struct job_text *passage, const struct match *match)
{
    size_t end = match->offset + MIN(match->size, MAX_MATCH_SHOWN);
    const char *before = whole_at(passage, match->offset - MIN(match->offset, MATCH_CONTEXT));
    const char *text = MAX(whole_at(passage, match->offset), before);
    const char *after = MAX(whole_at(passage, end), text);
    const char *last = MAX(whole_at(passage, end + MATCH_CONTEXT), after);
    return json_pack("{so sI sI so so so}", "in",
                     json_sprintf("%s%s", passage->kind, escaped(passage->name).text), "offset",
                     (json_int_t)match->offset, "size", (json_int_t)match->size, "before",
                     json_text(before, (size_t)(text - before)), "text",
                     json_text(text, (size_t)(after - text)), "after",
                     json_text(after, (size_t)(last - after)));
}

/* Returns 1 if the rule hits. */
static int search(struct searcher *searcher, const struct passages *passages, struct hit *hit)
{
    const struct job_text *passage = (const struct job_text *)passages->list.data;
    for (size_t left = passages->list.size / sizeof *passage; left > 0; left--, passage++) {
        if (!searches(hit->rule, passage->part))
            continue;
        struct match match;
        struct error limit;
        int found = searcher_find(searcher, hit->rule->pattern, passage->text, passage->size,
                                  &match, &limit);
        hit->part = passage->part;
        if (found > 0)
            explain_match(hit, passage, match.offset);
        if (found > 0 && hit->action != ACTION_DENY)
            hit->match = describe_match(passage, &match);
        if (found == -E2BIG) {
            hit->undecided = true;
            hit->action = ACTION_DENY;
            snprintf(hit->reason, sizeof hit->reason, "its pattern gave up on %s%s (%s)",
                     passage->kind, escaped(passage->name).text, limit.text);
            return 1;
        }
        if (found != 0)
            return found;
    }
    return 0;
}

static int add_hit(struct hits *hits, const struct hit *hit)
{
    struct hit *items = reallocarray(hits->items, hits->count + 1, sizeof *items);
    if (!items) {
        json_decref(hit->match);
        return -ENOMEM;
    }
    hits->items = items;
    items[hits->count++] = *hit;
    hits->action = MAX(hits->action, hit->action);
    return 0;
}

int filter_run(const struct policy *policy, const struct candidate *candidate, int cancel_fd,
               struct hits *hits)
{
    CLEANUP(passages_free) struct passages passages = {0};
    CLEANUP(searcher_close) struct searcher searcher = {0};
    TRY(gather(&passages, candidate));
    TRY(searcher_open(&searcher, passages.size, cancel_fd));
    for (int layer = 0; layer < POLICY_LAYERS; layer++) {
        const struct policy_file *file = &policy->files[layer];
        for (const struct rule *rule = file->rules; rule < file->rules + file->rule_count; rule++) {
            if (!conditions_hold(rule, candidate))
                continue;
            struct hit hit = {file, rule, rule->action, .reason = "the job meets its conditions"};
            int found = rule->pattern ? search(&searcher, &passages, &hit) : 1;
            TRY(found > 0 ? add_hit(hits, &hit) : found);
            if (hit.undecided)
                return 0;
        }
    }
    return 0;
}

void hits_free(struct hits *hits)
{
    for (size_t i = 0; i < hits->count; i++)
        json_decref(hits->items[i].match);
    free(hits->items);
    *hits = (struct hits){0};
}
