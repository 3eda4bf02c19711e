#include "mayfly/fronts/report/command.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "mayfly/command/options.h"
#include "mayfly/fronts/report/forms.h"
#include "mayfly/fronts/report/lines.h"
#include "vmm/base/cleanup.h"

struct report_options {
    bool json;
    char *page_path;
    char *group_path;
    struct k_list ks;
};

static int add_k(struct k_list *ks, uint64_t k, struct error *error)
{
    size_t place = 0;
    while (place < ks->count && ks->items[place] < k)
        place++;
    if (place < ks->count && ks->items[place] == k)
        return 0;
    if (ks->count == MAX_KS)
        return fail(error, EINVAL, "give at most %d numbers", MAX_KS);
    memmove(&ks->items[place + 1], &ks->items[place], (ks->count++ - place) * sizeof k);
    ks->items[place] = k;
    return 0;
}

static int set_ks(void *field, const char *text, struct error *error)
{
    AUTO_FREE char *copy = strdup(text);
    if (!copy)
        return fail(error, ENOMEM, "out of memory");
    for (char *rest = copy, *word; (word = strsep(&rest, ","));) {
        uint64_t k;
        TRY(parse_count(word + strspn(word, " "), 1, UINT32_MAX, &k, error));
        TRY(add_k(field, k, error));
    }
    return 0;
}

#define FIELD(name) offsetof(struct report_options, name)

static const struct setting report_settings[] = {
    {"json", 0, NULL, NULL, "print one JSON object instead of text", set_flag, FIELD(json)},
    {"html", 0, NULL, "FILE", "also write a page with plots and examples", set_text,
     FIELD(page_path)},
    {"group-by", 0, NULL, "meta.KEY", "what names a task (default: meta.task_id, else meta)",
     set_group_path, FIELD(group_path)},
    {"pass-at", 'k', NULL, "K,...", "each k of pass@k (default: 1, and 10 and 100 if known)",
     set_ks, FIELD(ks)},
    {0},
};

static void report_options_free(struct report_options *options)
{
    free(options->page_path);
    free(options->group_path);
}

static bool holds_json_lines(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    CLEANUP(line_reader_free) struct line_reader line = {.decoder = {.fd = fd, .cancel_fd = -1}};
    struct error unused;
    return fd >= 0 && line_reader_next(&line, &unused) > 0 && line.text[0] == '{';
}

/* Results that come through a pipe can be known only by what the file holds. */
static int check_page_path(const char *path, int input_fd, struct error *error)
{
    if (strcmp(path, "-") == 0)
        return fail(error, EINVAL, "--html: name a file, since stdout has the report");
    struct stat page, input;
    if (stat(path, &page) < 0 || !S_ISREG(page.st_mode) || fstat(input_fd, &input) < 0)
        return 0;
    if ((page.st_dev == input.st_dev && page.st_ino == input.st_ino) || holds_json_lines(path))
        return fail(error, EEXIST, "--html would overwrite the results or jobs in %s", path);
    return 0;
}

static int write_page(const struct report_summary *summary, const char *path, struct error *error)
{
    FILE *page = fopen(path, "we");
    if (!page)
        return fail_errno(error, "cannot write %s", path);
    summary_print_page(summary, page);
    bool has_failed = ferror(page);
    return fclose(page) != 0 || has_failed ? fail_errno(error, "cannot write %s", path) : 0;
}

static int make_report(const struct report_options *options, const char *path, struct error *error)
{
    bool is_stdin = strcmp(path, "-") == 0;
    CLEANUP(summary_free)
    struct report_summary summary = {
        .source = is_stdin ? "stdin" : path, .group_path = options->group_path, .ks = &options->ks};
    AUTO_CLOSE int fd = is_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return fail_errno(error, "cannot read %s", summary.source);
    if (options->page_path)
        TRY(check_page_path(options->page_path, fd, error));
    int status = summary_read(&summary, fd, error);
    if (status < 0)
        return fail_within(error, status, "%s", summary.source);

    if (options->page_path)
        TRY(write_page(&summary, options->page_path, error));
    if (!options->json)
        summary_print_text(&summary, stdout);
    else if (summary_print_json(&summary, stdout) < 0)
        return fail(error, ENOMEM, "out of memory");
    fflush(stdout); /* so that the warnings come last, where they are seen */
    for (size_t i = 0; i < summary.warnings.count; i++)
        say("%s", summary.warnings.items[i]);
    return 0;
}

static int run(const struct invocation *invocation)
{
    CLEANUP(report_options_free) struct report_options options = {0};
    CLEANUP(operands_free) struct operands operands = {0};
    const struct option_group groups[] = {{report_settings, &options}, {0}};
    struct error error;
    int status = options_read(invocation, groups, &operands, &error);
    if (status == 0 && operands.words.count != 1)
        status = fail(&error, EINVAL, "give one file of results, or - for stdin");
    if (status == 0)
        status = make_report(&options, operands.words.items[0], &error);
    return status < 0 ? give_up(&error) : 0;
}

const struct command report_command = {
    .name = "report",
    .summary = "Sum up a batch's results: verdicts, pass@k and failures",
    .usage = "RESULTS|- [--json] [--html FILE] [--group-by meta.KEY] [-k K,...]",
    .example = "  mayfly report results.jsonl -k 1,10 --html report.html\n",
    .run = run,
};
