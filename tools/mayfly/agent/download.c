#include "mayfly/agent/download.h"

#include <stdio.h>
#include <string.h>

#include "mayfly/common/beneath.h"
#include "mayfly/common/text.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define TIMEOUT_NS (10 * NS_PER_SECOND)

/* However steadily files come, a guest does not get to live on for long by sending them slowly. */
#define MAX_DURATION_NS(max_bytes) (120 * NS_PER_SECOND + (int64_t)(max_bytes)*50)
/* Paths stay in the result, where escaping can make them six times as long. */
#define MAX_PATH_BYTES (4 * MIB)

struct download {
    struct link *link;
    int folder_fd;
    const char *top_name; /* or NULL */
    const struct frame_fetch *limits;
    int64_t latest_ns;
    uint64_t bytes;
    uint64_t entries;
    uint64_t path_bytes;
    bool past_limit;
    bool has_time; /* for this entry */
    struct frame_time time;
    struct frame_entry entry;
    char path[ENTRY_MAX_PATH + 1];
};

size_t download_path_depth(const char *path)
{
    for (size_t depth = 1;; depth++) {
        size_t length = strcspn(path, "/");
        if (length <= 2 && strncmp(path, "..", length) == 0)
            return 0;
        if (!path[length])
            return depth;
        path += length + 1;
    }
}

/* The agent cuts a path that is too long wherever it must, perhaps to a last name of "" or "..". */
static void mark_if_cut(struct download *download)
{
    if (download->entry.kind == ENTRY_PAST_LIMIT && strlen(download->path) == ENTRY_MAX_PATH)
        memset(download->path + ENTRY_MAX_PATH - 3, '.', 3);
}

static int next_frame(struct download *download, struct frame *frame)
{
    download->link->deadline_ns = MIN(download->link->deadline_ns, download->latest_ns);
    return link_next(download->link, frame);
}

static int leave_out(struct download *download)
{
    struct result *result = download->link->result;
    return result_blame(result, VERDICT_ERROR, texts_add(&result->files_left_out, download->path));
}

/* What the guest's choice of names can cause is not the host's failure. */
static int leave_out_or_fail(struct download *download, int status)
{
    if (status == -EEXIST || status == -ELOOP || status == -ENOTDIR || status == -ENOENT ||
        status == -EISDIR || status == -ENAMETOOLONG || status == -EINVAL || status == -EILSEQ)
        return leave_out(download);
    return result_fail(download->link->result, VERDICT_ERROR, "cannot write %s on the host: %s",
                       escaped(download->path).text, strerror(-status));
}

/* Into `fd`, else into `content`, else nowhere. Time is granted only for bytes that have come. */
static int receive_content(struct download *download, int fd, struct blob *content)
{
    struct link *link = download->link;
    for (uint64_t left = download->entry.size; left > 0;) {
        struct frame frame;
        TRY(next_frame(download, &frame));
        if (frame.type != FRAME_DATA || frame.size == 0 || frame.size > left)
            return link_violation(link, "a file that does not match its size");
        left -= frame.size;
        link_allow_for_bytes(link, frame.size);
        int status = fd >= 0   ? write_all(fd, frame.payload, frame.size)
                     : content ? blob_append(content, link->room, frame.payload, frame.size)
                               : 0;
        if (status < 0)
            return result_fail(link->result, VERDICT_ERROR, "cannot write %s on the host: %s",
                               escaped(download->path).text, strerror(-status));
    }
    return 0;
}

static int skip_file(struct download *download, int why)
{
    TRY(leave_out_or_fail(download, why));
    return receive_content(download, -1, NULL);
}

static int capture_file(struct download *download)
{
    struct result *result = download->link->result;
    /* JSON has no way to spell other names. */
    if (!text_is_utf8(download->path, strlen(download->path)))
        return skip_file(download, -EILSEQ);
    struct listed_file *file = file_list_add(&result->files, download->path);
    if (!file)
        return result_blame(result, VERDICT_ERROR, -ENOMEM);
    file->mode = download->entry.mode & 0755;
    if (file > result->files.items)
        file->captured = blob_after(&file[-1].captured);
    int status = receive_content(download, -1, &file->captured);
    if (status < 0)
        file_list_drop_last(&result->files);
    return status;
}

/* A file system that keeps no times, or a folder of another user's, is no reason to fail. */
static int conclude_storing(struct download *download, int status)
{
    if (status == 0 && download->has_time)
        beneath_set_time(download->folder_fd, download->path, download->time.modified_ns);
    return status < 0 ? leave_out_or_fail(download, status) : 0;
}

static int store_file(struct download *download)
{
    CLEANUP(beneath_file_close) struct beneath_file file;
    int status =
        beneath_file_begin(&file, download->folder_fd, download->path, download->entry.mode);
    if (status < 0)
        return skip_file(download, status);
    TRY(receive_content(download, file.fd, NULL));
    return conclude_storing(download, beneath_file_finish(&file));
}

static int store_folder(struct download *download)
{
    return conclude_storing(download, beneath_make_folder(download->folder_fd, download->path));
}

/* A folder that came before the entry keeps the time that it came with. */
static int store(struct download *download, size_t depth)
{
    int64_t folder_ns;
    bool keeps_time = download->has_time && depth > 1 &&
                      beneath_parent_time(download->folder_fd, download->path, &folder_ns) == 0;
    TRY(download->entry.kind == ENTRY_FOLDER ? store_folder(download) : store_file(download));
    if (keeps_time)
        beneath_set_parent_time(download->folder_fd, download->path, folder_ns);
    return 0;
}

/* Ends the transfer. But for the size of all paths, an honest agent keeps to the limits itself. */
static int refuse_past_limit(struct download *download)
{
    TRY(leave_out(download));
    download->link->result->truncated = true;
    return result_fail(download->link->result, VERDICT_OUTPUT_LIMIT,
                       "the guest sent files past their cap");
}

static bool rename_top(struct download *download)
{
    char renamed[sizeof download->path];
    int length = snprintf(renamed, sizeof renamed, "%s%s", download->top_name,
                          strchrnul(download->path, '/'));
    memcpy(download->path, renamed, strlen(renamed) + 1);
    return (size_t)length < sizeof renamed;
}

static int receive_entry(struct download *download, const struct frame *frame)
{
    struct frame_entry *entry = &download->entry;
    if (frame->type != FRAME_ENTRY)
        return link_violation(download->link, "a frame out of turn");
    frame_read(frame, entry, sizeof *entry);
    size_t depth = 0;
    if (frame_read_text(frame, sizeof *entry, download->path, sizeof download->path)) {
        mark_if_cut(download);
        depth = download_path_depth(download->path);
    }
    if (depth == 0)
        return link_violation(download->link, "a path that is not beneath its folder");
    if (download->top_name && !rename_top(download))
        return refuse_past_limit(download);
    link_allow_for_file(download->link);

    const struct frame_fetch *limits = download->limits;
    download->entries++;
    download->path_bytes += strlen(download->path);
    if (download->path_bytes > MAX_PATH_BYTES)
        return refuse_past_limit(download);
    if (entry->kind == ENTRY_PAST_LIMIT && download->entries <= limits->entries + 1ULL) {
        download->past_limit = true;
        return leave_out(download);
    }
    if (download->entries > limits->entries)
        return refuse_past_limit(download);
    if (entry->kind == ENTRY_LINK || entry->kind == ENTRY_SPECIAL)
        return leave_out(download);
    if (depth > limits->depth)
        return refuse_past_limit(download);
    if (entry->kind == ENTRY_FOLDER)
        return download->folder_fd < 0 ? 0 : store(download, depth);
    if (entry->kind != ENTRY_FILE)
        return link_violation(download->link, "an unknown kind of file");
    if (entry->size > limits->bytes - download->bytes)
        return refuse_past_limit(download);
    download->bytes += entry->size;
    return download->folder_fd < 0 ? capture_file(download) : store(download, depth);
}

int download_as(struct link *link, int folder_fd, const char *name,
                const struct frame_fetch *limits)
{
    struct download download = {
        .link = link, .folder_fd = folder_fd, .top_name = name, .limits = limits};
    link->deadline_ns = monotonic_ns() + TIMEOUT_NS;
    download.latest_ns = monotonic_ns() + MAX_DURATION_NS(limits->bytes);
    for (;;) {
        struct frame frame;
        TRY(next_frame(&download, &frame));
        if (frame.type == FRAME_DONE)
            return download.past_limit;
        download.has_time = frame.type == FRAME_TIME;
        if (download.has_time) {
            frame_read(&frame, &download.time, sizeof download.time);
            TRY(next_frame(&download, &frame));
        }
        TRY(receive_entry(&download, &frame));
    }
}

int download_files(struct link *link, int folder_fd, const struct frame_fetch *limits)
{
    return download_as(link, folder_fd, NULL, limits);
}
