#include "mayfly/run/fetch.h"

#include <string.h>

#include "mayfly/agent/download.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define TIMEOUT_NS (30 * NS_PER_SECOND) /* for all the files */

/* The agent hangs up when it refuses a path, so each gets a stream of its own. Returns 1 if the
 * file is larger than `room`. */
static int fetch_one(struct attempt *attempt, const char *path, uint64_t room, int64_t deadline_ns,
                     struct result *fetched)
{
    struct link *link = &attempt->link;
    const struct frame_fetch caps = {.bytes = MAX(room, 1), .entries = 1, .depth = 1};
    link_close(link);
    TRY(sandbox_open_link(&attempt->sandbox, link, attempt->spec->cancel_fd,
                          deadline_ns - monotonic_ns(), fetched));
    link->room = attempt->streams->room;
    TRY(link_send_text(link, FRAME_USER, attempt->task->user));
    TRY(link_send_parts(link, FRAME_FETCH, &caps, sizeof caps, path, strlen(path)));
    return download_as(link, -1, "file", &caps);
}

static int keep_file(struct result *result, const char *path, struct blob *content,
                     struct blob *last, const struct blob_room *room)
{
    int status = blob_pack(content, content->size, last, room);
    if (status < 0)
        return result_fail(result, VERDICT_ERROR, "cannot keep a fetched file on the host: %s",
                           strerror(-status));
    struct listed_file *file = file_list_add(&result->files, path);
    if (!file)
        return result_blame(result, VERDICT_ERROR, -ENOMEM);
    file->captured = blob_share(content);
    return 0;
}

void fetch_files(const struct texts *paths, struct attempt *attempt, struct result *result)
{
    uint64_t room = limits_bytes_out(&attempt->task->limits, true);
    int64_t deadline_ns = monotonic_ns() + TIMEOUT_NS;
    bool job_has_say = result->verdict == VERDICT_OK || result->verdict == VERDICT_FAILED;
    CLEANUP(blob_free) struct blob last = {0};
    for (size_t i = 0; attempt->end_reported && i < paths->count; i++) {
        CLEANUP(result_free) struct result fetched = {0};
        int status = fetch_one(attempt, paths->items[i], room, deadline_ns, &fetched);
        attempt->link.result = result;
        if (status < 0 && fetched.verdict != VERDICT_INVALID) {
            if (job_has_say)
                result_fail(result, fetched.verdict, "%s", fetched.message.text);
            return;
        }
        struct listed_file *file = fetched.files.count == 1 ? fetched.files.items : NULL;
        if (status != 0 || !file || strcmp(file->path, "file") != 0) {
            texts_add(&result->files_left_out, paths->items[i]);
            continue;
        }
        room -= MIN(room, file->captured.size);
        if (keep_file(result, paths->items[i], &file->captured, &last, attempt->streams->room) < 0)
            return;
    }
}
