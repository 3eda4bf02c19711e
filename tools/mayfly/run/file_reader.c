#include "mayfly/run/file_reader.h"

#include <string.h>

#include "mayfly/agent/download.h"
#include "mayfly/common/text.h"
#include "mayfly/run/files.h"
#include "mayfly/run/lasting_admit.h"
#include "vmm/base/units.h"

/* A file of the image may be larger than a small disk. */
#define MIN_CAP_BYTES (64 * MIB)

int file_reader_next(struct file_reader *reader)
{
    struct link *link = &reader->visit.link;
    struct frame_entry *entry = &reader->entry;
    struct frame frame;
    struct frame_time time = {0};
    TRY(visit_next(&reader->visit, &frame));
    if (frame.type == FRAME_DONE)
        return 0;
    if (frame.type == FRAME_TIME) {
        frame_read(&frame, &time, sizeof time);
        TRY(visit_next(&reader->visit, &frame));
    }
    frame_read(&frame, entry, sizeof *entry);
    reader->modified_ns = time.modified_ns;
    reader->left = entry->kind == ENTRY_FILE ? entry->size : 0;
    if (frame.type != FRAME_ENTRY)
        return link_violation(link, "a frame out of turn");
    if (entry->kind == ENTRY_PAST_LIMIT || ++reader->entries > reader->caps.entries ||
        reader->left > reader->caps.bytes - reader->bytes)
        return result_fail(link->result, VERDICT_OUTPUT_LIMIT,
                           "it passes the cap of %s, %u entries or %u levels: copy it in parts",
                           format_size(reader->caps.bytes).text, reader->caps.entries,
                           reader->caps.depth);
    reader->bytes += reader->left;
    if (!frame_read_text(&frame, sizeof *entry, reader->path, sizeof reader->path) ||
        download_path_depth(reader->path) == 0)
        return link_violation(link, "a path that is not beneath its folder");
    return 1;
}

static int refuse_kind(const char *path, enum entry_kind wanted, enum entry_kind found,
                       struct result *result)
{
    result->os_error = wanted == ENTRY_FOLDER ? ENOTDIR : found == ENTRY_FOLDER ? EISDIR : EINVAL;
    return result_fail(result, VERDICT_INVALID, "%s is %s", escaped(path).text,
                       wanted == ENTRY_FOLDER  ? "not a folder"
                       : found == ENTRY_FOLDER ? "a folder: name a file in it"
                                               : "not a regular file that the user can read");
}

int file_reader_open(struct file_reader *reader, const struct job *job, const char *path,
                     enum entry_kind kind, const struct job_front *front, struct result *result)
{
    struct visit *visit = &reader->visit;
    struct path absolute;
    TRY(files_make_absolute(&absolute, JOB_FOLDER, path, result));
    if (kind == ENTRY_FILE && !absolute.text[1])
        return refuse_kind(absolute.text, kind, ENTRY_FOLDER, result);
    TRY(lasting_pass_reading(job, front, result));
    TRY(visit_open(visit, job, (struct visit_purpose){.has_files = true}, front, result));
    TRY(lasting_record(job, front, "cp_out", NULL, result));

    reader->caps = (struct frame_fetch){
        .bytes = MAX(visit->plan.task.limits.disk_bytes, MIN_CAP_BYTES),
        .entries = kind == ENTRY_FILE ? 1 : MAX_FILES_IN,
        .depth = MAX_DEPTH_OUT,
    };
    bool can_follow = visit->link.agent_version >= PROTOCOL_FAITHFUL_FILES;
    TRY(link_send_parts(&visit->link, can_follow ? FRAME_FETCH_TARGET : FRAME_FETCH, &reader->caps,
                        sizeof reader->caps, absolute.text, strlen(absolute.text)));
    int found = file_reader_next(reader);
    if (found <= 0)
        return found ?: link_violation(&visit->link, "no file");
    if (reader->entry.kind != kind)
        return refuse_kind(absolute.text, kind, reader->entry.kind, result);
    return lasting_conclude(result, 0);
}

ssize_t file_reader_read(struct file_reader *reader, const void **data)
{
    struct frame frame;
    if (reader->left == 0)
        return 0;
    TRY(visit_next(&reader->visit, &frame));
    if (frame.type != FRAME_DATA || frame.size == 0 || frame.size > reader->left)
        return link_violation(&reader->visit.link, "a file that does not match its size");
    reader->left -= frame.size;
    *data = frame.payload;
    return (ssize_t)frame.size;
}

void file_reader_close(struct file_reader *reader)
{
    visit_close(&reader->visit);
}
