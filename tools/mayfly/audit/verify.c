#include "mayfly/audit/verify.h"

#include <string.h>

#include "mayfly/audit/reader.h"
#include "vmm/base/cleanup.h"

/* NULL if the line is sound. */
static const char *fault_of(struct chain_check *check, const struct log_reader *reader)
{
    struct chain_link link;
    if (reader->line[reader->size - 1] != '\n')
        return "it is torn, as by a crash, and the next record will replace it";
    if (!chain_read(&link, reader->line, reader->size) ||
        !chain_is_intact(&link, reader->line, reader->size))
        return "it has been edited, or put in by hand";
    bool follows = strcmp(link.previous, check->last.hash) == 0;
    if (!follows && check->lines == 0)
        return "the lines before it are missing; if you moved them away, give --from";
    if (!follows && link.number == check->last.number + 1)
        return "the line before it has been replaced";
    if (!follows)
        return "lines have been removed or reordered here";
    check->last = link;
    check->lines++;
    check->head_seen |= strcmp(link.hash, check->head) == 0;
    return NULL;
}

int audit_verify(struct chain_check *check, const struct places *places, struct error *error)
{
    check->last = chain_origin();
    if (check->from[0])
        memcpy(check->last.hash, check->from, sizeof check->from);
    check->head_seen = !check->head[0] || strcmp(check->head, check->last.hash) == 0;
    CLEANUP(log_reader_close) struct log_reader reader = {0};
    TRY(log_reader_open(&reader, places, error));
    int more;
    while ((more = log_reader_next(&reader, error)) > 0) {
        const char *fault = fault_of(check, &reader);
        if (fault) {
            fail(error, EBADMSG, "%s, line %lu: %s", reader.name, reader.line_number, fault);
            return 0;
        }
    }
    TRY(more);
    if (!check->head_seen)
        fail(error, EBADMSG,
             "no line has the hash given as --head: the log has been cut off or rewritten");
    return check->head_seen;
}
