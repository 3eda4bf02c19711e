#include "mayfly/fronts/batch/resume.h"

#include <fcntl.h>
#include <string.h>

#include "mayfly/common/json_members.h"
#include "vmm/base/cleanup.h"

#define HEAD_BYTES (16 << 10)

/* What matters here of a result. */
struct summary {
    uint64_t line, input_hash;
    enum verdict verdict;
};

static void close_stream(FILE **stream)
{
    if (*stream)
        fclose(*stream);
}

static FILE *open_stream(int fd, const char *mode)
{
    AUTO_CLOSE int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    FILE *stream = copy < 0 ? NULL : fdopen(copy, mode);
    if (stream)
        take_fd(&copy);
    return stream;
}

/* A line of the results, of which only the start is held. */
struct result_line {
    off_t start;
    size_t size;
    bool has_nul;
    char end[2];
    char head[HEAD_BYTES];
};

static bool scan_line(FILE *results, struct result_line *line)
{
    line->start += (off_t)line->size;
    line->size = 0;
    line->has_nul = false;
    line->end[1] = '\0';
    for (int byte; line->end[1] != '\n' && (byte = getc_unlocked(results)) != EOF; line->size++) {
        if (line->size < sizeof line->head)
            line->head[line->size] = (char)byte;
        line->has_nul |= byte == '\0';
        line->end[0] = line->end[1];
        line->end[1] = (char)byte;
    }
    return line->size > 0;
}

static int copy_line(const struct result_line *line, int fd, struct sink sink)
{
    char piece[HEAD_BYTES];
    TRY(sink_write(sink, line->head, MIN(line->size, sizeof line->head)));
    for (size_t at = sizeof line->head; at < line->size;) {
        ssize_t size =
            pread(fd, piece, MIN(sizeof piece, line->size - at), line->start + (off_t)at);
        if (size <= 0)
            return size < 0 ? -errno : -ENODATA;
        TRY(sink_write(sink, piece, (size_t)size));
        at += (size_t)size;
    }
    return 0;
}

static int write_stream(void *stream, const void *data, size_t size)
{
    return fwrite(data, size, 1, stream) == 1 ? 0 : -errno;
}

static bool read_fields(const char *text, size_t size, uint64_t last_line, struct summary *result)
{
    CLEANUP(json_members_free) struct json_members members = {.text = text, .size = size};
    struct error unused;
    *result = (struct summary){.verdict = VERDICT_COUNT};
    while ((!result->line || result->verdict == VERDICT_COUNT) &&
           json_members_next(&members, &unused) > 0) {
        const char *key = json_string_value(members.key);
        const char *word = json_string_value(members.value) ?: "";
        double number = json_number_value(members.value);
        if (strcmp(key, "line") == 0 && number >= 1 && number <= (double)last_line)
            result->line = (uint64_t)number;
        if (strcmp(key, "input_hash") == 0)
            result->input_hash = strtoull(word, NULL, 16);
        if (strcmp(key, "verdict") == 0)
            result->verdict = verdict_find(word);
    }
    return result->line && result->verdict != VERDICT_COUNT;
}

/* The fields come early in a result, unless another program has rewritten it. */
static bool read_result(const struct result_line *text, int fd, uint64_t last_line,
                        struct summary *result)
{
    if (memcmp(text->end, "}\n", 2) != 0 || text->has_nul)
        return false;
    if (read_fields(text->head, MIN(text->size, sizeof text->head), last_line, result) &&
        (text->size <= sizeof text->head ||
         strncmp(text->head, "{\"line\"", strlen("{\"line\"")) == 0))
        return true;
    CLEANUP(bytes_free) struct bytes whole = {0};
    return copy_line(text, fd, sink_to_bytes(&whole)) == 0 &&
           read_fields(whole.data, whole.size, last_line, result);
}

/* A crash of the host can leave zeros where the last write should be. */
static bool may_be_torn(const struct result_line *text)
{
    return text->head[0] == '{' || text->head[0] == '\0' || text->end[1] != '\n';
}

static int compare_lines(const void *a, const void *b)
{
    uint64_t first = ((const struct refused_line *)a)->line,
             second = ((const struct refused_line *)b)->line;
    return (first > second) - (first < second);
}

static struct refused_line *refusals_of(const struct finished *finished, size_t *count)
{
    *count = finished->refusals.size / sizeof(struct refused_line);
    return (void *)finished->refusals.data;
}

static struct refused_line *find_refusal(const struct finished *finished, uint64_t line)
{
    size_t count;
    struct refused_line *all = refusals_of(finished, &count), key = {.line = line};
    return count > 0 ? bsearch(&key, all, count, sizeof key, compare_lines) : NULL;
}

static void set_bit(uint8_t *bits, uint64_t line)
{
    bits[line / 8] |= (uint8_t)(1 << line % 8);
}

static bool keep(struct finished *finished, const struct summary *result)
{
    enum verdict verdict = result->verdict;
    const struct refused_line *refusal = find_refusal(finished, result->line);
    if (finished_has(finished, result->line) || (refusal && !refusal->stands))
        return false;
    if (verdict == VERDICT_ERROR || verdict == VERDICT_CANCELLED || finished->rerun[verdict]) {
        if (verdict != VERDICT_INVALID && verdict != VERDICT_DENIED)
            set_bit(finished->removed, result->line);
        return false;
    }
    set_bit(finished->bits, result->line);
    finished->verdicts[verdict]++;
    return true;
}

/* The lines that stay are written to `copy`, and the refusals added to `refusals`. Either may be
 * NULL. */
static int take_stock(struct finished *finished, const struct output *output, FILE *copy,
                      struct bytes *refusals, struct error *error)
{
    memset(finished->bits, 0, finished->last_line / 8 + 1);
    memset(finished->verdicts, 0, sizeof finished->verdicts);
    finished->kept_bytes = 0;

    CLEANUP(close_stream) FILE *results = open_stream(output->fd, "r");
    if (!results || fseek(results, 0, SEEK_SET) < 0)
        return fail_errno(error, "cannot read %s", output->name);
    struct result_line text = {0};
    off_t at = 0;
    for (uintmax_t number = 1; scan_line(results, &text); number++) {
        struct summary result;
        bool is_result = read_result(&text, output->fd, finished->last_line, &result);
        at += (off_t)text.size;
        if (!is_result && (at < output->size || !may_be_torn(&text)))
            return fail(error, EINVAL,
                        "line %ju of %s is not a result of this batch: delete that line, and "
                        "resume again",
                        number, output->name);
        if (!is_result)
            continue;
        const struct refused_line refusal = {result.line, result.input_hash, false};
        if (refusals && result.input_hash && !finished_has(finished, result.line) &&
            bytes_append(refusals, &refusal, sizeof refusal) < 0)
            return fail_errno(error, "cannot resume %s", output->name);
        if (!keep(finished, &result))
            continue;
        finished->kept_bytes += (off_t)text.size;
        finished->has_gaps |= finished->kept_bytes != at;
        if (copy && copy_line(&text, output->fd, (struct sink){write_stream, copy}) < 0)
            return fail_errno(error, "cannot write a copy of %s", output->name);
    }
    return feof(results) ? 0 : fail_errno(error, "cannot read %s", output->name);
}

int finished_read(struct finished *finished, const struct output *output, uint64_t last_line,
                  const bool *rerun, struct error *error)
{
    *finished = (struct finished){.bits = malloc(last_line / 8 + 1),
                                  .removed = calloc(last_line / 8 + 1, 1),
                                  .last_line = last_line,
                                  .rerun = rerun};
    if (!finished->bits || !finished->removed)
        return fail_errno(error, "cannot resume %s", output->name);
    struct bytes refusals = {0};
    int status = take_stock(finished, output, NULL, &refusals, error);
    finished->refusals = refusals;
    size_t count;
    struct refused_line *all = refusals_of(finished, &count);
    if (count > 0)
        qsort(all, count, sizeof *all, compare_lines);
    return status;
}

uint64_t finished_note_job(struct finished *finished, uint64_t line, uint64_t input_hash)
{
    struct refused_line *refusal = find_refusal(finished, line);
    if (refusal)
        refusal->stands = refusal->input_hash == input_hash;
    return refusal || line > finished->last_line ? 0 : input_hash;
}

uint64_t finished_sum_refusals(const struct finished *finished)
{
    uint64_t sum = 0;
    size_t count;
    for (const struct refused_line *all = refusals_of(finished, &count); count-- > 0;)
        sum ^= all[count].input_hash;
    return sum;
}

static int rewrite(struct finished *finished, struct output *output, const char *path,
                   struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_RDWR | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    CLEANUP(close_stream) FILE *copy = fd < 0 ? NULL : open_stream(fd, "a");
    if (!copy)
        return fail_errno(error, "cannot write %s", path);
    TRY(take_stock(finished, output, copy, NULL, error));
    if (fflush(copy) != 0)
        return fail_errno(error, "cannot write a copy of %s", output->name);
    return output_replace(output, &fd, path, error);
}

int resume_output(struct finished *finished, struct output *output, struct error *error)
{
    struct path copy;
    TRY(path_format(&copy, error, "%s.resume.new", output->path.text));
    unlink(copy.text); /* a killed run's */
    size_t count;
    for (const struct refused_line *all = refusals_of(finished, &count); count-- > 0;)
        finished->has_gaps |= !all[count].stands;
    if (!finished->has_gaps)
        return finished->kept_bytes < output->size
                   ? output_truncate(output, finished->kept_bytes, error)
                   : 0;
    int status = rewrite(finished, output, copy.text, error);
    if (status < 0)
        unlink(copy.text);
    return status;
}

static bool has_bit(const struct finished *finished, const uint8_t *bits, uint64_t line)
{
    return bits && line <= finished->last_line && bits[line / 8] >> line % 8 & 1;
}

bool finished_had(const struct finished *finished, uint64_t line)
{
    return has_bit(finished, finished->removed, line);
}

bool finished_has(const struct finished *finished, uint64_t line)
{
    return has_bit(finished, finished->bits, line);
}

void finished_free(struct finished *finished)
{
    free(TAKE(finished->bits));
    free(TAKE(finished->removed));
    bytes_free(&finished->refusals);
}
