#include "mayfly/fronts/batch/resume.h"

#include <fcntl.h>
#include <string.h>

#include "mayfly/common/json_members.h"
#include "vmm/base/cleanup.h"

#define HEAD_BYTES (16 << 10)

struct stocktaking {
    struct finished *finished;
    const struct output *output;
    off_t kept_bytes;
    bool has_gaps; /* a line that stays comes after one that does not */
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

static bool read_fields(const char *text, size_t size, uint64_t last_line, uint64_t *line,
                        enum verdict *verdict)
{
    CLEANUP(json_members_free) struct json_members members = {.text = text, .size = size};
    struct error unused;
    *line = 0;
    *verdict = VERDICT_COUNT;
    while ((!*line || *verdict == VERDICT_COUNT) && json_members_next(&members, &unused) > 0) {
        const char *key = json_string_value(members.key);
        double number = json_number_value(members.value);
        if (strcmp(key, "line") == 0 && number >= 1 && number <= (double)last_line)
            *line = (uint64_t)number;
        if (strcmp(key, "verdict") == 0)
            *verdict = verdict_find(json_string_value(members.value) ?: "");
    }
    return *line && *verdict != VERDICT_COUNT;
}

/* Both fields come early in a result, unless another program has rewritten it. */
static bool read_result(const struct result_line *text, int fd, uint64_t last_line, uint64_t *line,
                        enum verdict *verdict)
{
    if (memcmp(text->end, "}\n", 2) != 0 || text->has_nul)
        return false;
    if (read_fields(text->head, MIN(text->size, sizeof text->head), last_line, line, verdict) &&
        (text->size <= sizeof text->head ||
         strncmp(text->head, "{\"line\"", strlen("{\"line\"")) == 0))
        return true;
    CLEANUP(bytes_free) struct bytes whole = {0};
    return copy_line(text, fd, sink_to_bytes(&whole)) == 0 &&
           read_fields(whole.data, whole.size, last_line, line, verdict);
}

/* A crash of the host can leave zeros where the last write should be. */
static bool may_be_torn(const struct result_line *text)
{
    return text->head[0] == '{' || text->head[0] == '\0' || text->end[1] != '\n';
}

static bool keep(struct finished *finished, uint64_t line, enum verdict verdict)
{
    if (verdict == VERDICT_ERROR || verdict == VERDICT_CANCELLED || finished_has(finished, line))
        return false;
    finished->bits[line / 8] |= (uint8_t)(1 << line % 8);
    finished->verdicts[verdict]++;
    return true;
}

/* The lines that stay are also written to `copy`, if that is not NULL. */
static int take_stock(struct stocktaking *stock, FILE *copy, struct error *error)
{
    struct finished *finished = stock->finished;
    const struct output *output = stock->output;
    memset(finished->bits, 0, finished->last_line / 8 + 1);
    memset(finished->verdicts, 0, sizeof finished->verdicts);
    stock->kept_bytes = 0;

    CLEANUP(close_stream) FILE *results = open_stream(output->fd, "r");
    if (!results || fseek(results, 0, SEEK_SET) < 0)
        return fail_errno(error, "cannot read %s", output->name);
    struct result_line text = {0};
    off_t at = 0;
    for (uintmax_t number = 1; scan_line(results, &text); number++) {
        uint64_t line;
        enum verdict verdict;
        bool is_result = read_result(&text, output->fd, finished->last_line, &line, &verdict);
        at += (off_t)text.size;
        if (!is_result && (at < output->size || !may_be_torn(&text)))
            return fail(error, EINVAL,
                        "line %ju of %s is not a result of this batch: delete that line, and "
                        "resume again",
                        number, output->name);
        if (!is_result || !keep(finished, line, verdict))
            continue;
        stock->kept_bytes += (off_t)text.size;
        stock->has_gaps |= stock->kept_bytes != at;
        if (copy && copy_line(&text, output->fd, (struct sink){write_stream, copy}) < 0)
            return fail_errno(error, "cannot write a copy of %s", output->name);
    }
    return feof(results) ? 0 : fail_errno(error, "cannot read %s", output->name);
}

static int rewrite(struct stocktaking *stock, struct output *output, const char *path,
                   struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_RDWR | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    CLEANUP(close_stream) FILE *copy = fd < 0 ? NULL : open_stream(fd, "a");
    if (!copy)
        return fail_errno(error, "cannot write %s", path);
    TRY(take_stock(stock, copy, error));
    if (fflush(copy) != 0)
        return fail_errno(error, "cannot write a copy of %s", output->name);
    return output_replace(output, &fd, path, error);
}

int resume_output(struct finished *finished, struct output *output, uint64_t last_line,
                  struct error *error)
{
    struct path copy;
    TRY(path_format(&copy, error, "%s.resume.new", output->path.text));
    unlink(copy.text); /* a killed run's */
    finished->last_line = last_line;
    if (!(finished->bits = malloc(last_line / 8 + 1)))
        return fail_errno(error, "cannot resume %s", output->name);
    struct stocktaking stock = {.finished = finished, .output = output};
    TRY(take_stock(&stock, NULL, error));
    if (!stock.has_gaps)
        return stock.kept_bytes < output->size ? output_truncate(output, stock.kept_bytes, error)
                                               : 0;
    int status = rewrite(&stock, output, copy.text, error);
    if (status < 0)
        unlink(copy.text);
    return status;
}

bool finished_has(const struct finished *finished, uint64_t line)
{
    return finished->bits && line <= finished->last_line &&
           finished->bits[line / 8] >> line % 8 & 1;
}

void finished_free(struct finished *finished)
{
    free(TAKE(finished->bits));
}
