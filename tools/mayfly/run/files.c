#include "mayfly/run/files.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "mayfly/common/json.h"
#include "mayfly/run/lasting_admit.h"
#include "mayfly/sandbox/listing.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define NEEDS "calls for files"
#define MAX_LISTED_BYTES (32 * MIB)

/* A large tree may have to be copied. */
#define CHANGE_NS (600 * NS_PER_SECOND)

static void append_names(char **end, const char *path)
{
    for (size_t length; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        if (length != 1 || path[0] != '.')
            *end = mempcpy(stpcpy(*end, "/"), path, length);
    }
}

int set_depth(void *field, const char *text, struct error *error)
{
    return parse_count(text, 1, FILE_MAX_DEPTH, field, error);
}

int files_make_absolute(struct path *absolute, const char *base, const char *path,
                        struct result *result)
{
    base = path[0] == '/' ? "" : base;
    if (strlen(base) + strlen(path) + 2 > ENTRY_MAX_PATH) {
        result->os_error = ENAMETOOLONG;
        return result_fail(result, VERDICT_INVALID, "the path %.60s... is too long", path);
    }
    char *end = absolute->text;
    append_names(&end, base);
    append_names(&end, path);
    stpcpy(end, end == absolute->text ? "/" : "");
    return 0;
}

json_t *file_info_to_json(const struct file_info *info)
{
    const struct frame_file_info *stat = &info->stat;
    const char *type = S_ISREG(stat->mode)   ? "file"
                       : S_ISDIR(stat->mode) ? "folder"
                       : S_ISLNK(stat->mode) ? "link"
                                             : "other";
    return json_pack("{so so ss sI so so so so so}", "name", json_any_string(info->name), "path",
                     json_any_string(info->path), "type", type, "size", (json_int_t)stat->size,
                     "mode", json_sprintf("%03o", stat->mode & ALLPERMS), "owner",
                     json_any_string(info->owner), "group", json_any_string(info->group),
                     "modified", listing_time(stat->modified_ns), "target",
                     S_ISLNK(stat->mode) ? json_any_string(info->target) : json_null());
}

int file_info_append(void *context, const struct file_info *info)
{
    return json_array_append_new(context, file_info_to_json(info)) < 0 ? -ENOMEM : 0;
}

static int read_info(struct link *link, const struct frame *frame, struct file_info *info)
{
    size_t offset = sizeof info->stat;
    frame_read(frame, &info->stat, sizeof info->stat);
    info->path = frame_next_text(frame, &offset);
    info->owner = frame_next_text(frame, &offset);
    info->group = frame_next_text(frame, &offset);
    info->target = frame_next_text(frame, &offset);
    if (frame->type != FRAME_FILE_INFO || !info->target || info->path[0] != '/' ||
        info->stat.size > INT64_MAX)
        return link_violation(link, "an impossible file");
    info->name = info->path[1] ? strrchr(info->path, '/') + 1 : info->path;
    return 0;
}

static int receive_infos(struct link *link, const struct file_request *request)
{
    size_t min = request->action != FILE_LIST && request->action != FILE_REMOVE;
    size_t max = request->action == FILE_LIST ? MAX_LISTED_FILES : min;
    for (size_t count = 0, size = 0;; count++) {
        struct frame frame;
        struct file_info info;
        TRY(link_next(link, &frame));
        if (frame.type == FRAME_DONE && count >= min)
            return 0;
        TRY(read_info(link, &frame, &info));
        if (count == max || (size += frame.size) > MAX_LISTED_BYTES)
            return result_fail(link->result, VERDICT_OUTPUT_LIMIT,
                               "the list passes %d files or %s: ask for less depth, or for an "
                               "inner folder",
                               MAX_LISTED_FILES, format_size(MAX_LISTED_BYTES).text);
        int status = request->visit ? request->visit(request->context, &info) : 0;
        if (status < 0)
            return result_fail(link->result, VERDICT_ERROR, "cannot keep the list on the host: %s",
                               strerror(-status));
        link_allow_for_file(link);
    }
}

/* The paths are the job's inputs, where the gate has seen them and may have confined them. */
static int send_request(struct visit *visit, const struct job *job, struct frame_file request,
                        const struct file_list *paths)
{
    CLEANUP(bytes_free) struct bytes texts = {0};
    request.mode |= job->as_user ? ENTRY_AS_USER : 0;
    for (size_t i = 0; i < paths->count; i++) {
        const struct listed_file *file = &paths->items[i];
        request.mode |= file->mode & ENTRY_THROUGH_NO_LINK;
        TRY(result_blame(visit->link.result, VERDICT_ERROR,
                         bytes_append(&texts, file->path, strlen(file->path) + 1)));
    }
    return link_send_parts(&visit->link, FRAME_FILE, &request, sizeof request, texts.data,
                           texts.size);
}

static int ask(const struct job *job, const struct file_request *request,
               const struct file_list *paths, const struct job_front *front, struct result *result)
{
    AUTO_VISIT(visit);
    const struct frame_file frame = {request->action, request->mode & ACCESSPERMS, request->depth};
    TRY(visit_open(&visit, job, (struct visit_purpose){NEEDS, .has_files = true}, front, result));
    TRY(send_request(&visit, job, frame, paths));
    if (request->action >= FILE_MOVE)
        visit.link.deadline_ns += CHANGE_NS;
    return lasting_conclude(result, receive_infos(&visit.link, request));
}

static int change(const struct job *job, const struct file_request *request,
                  const struct file_list *paths, const struct job_front *front,
                  struct result *result)
{
    static const char *const names[] = {
        [FILE_MAKE] = "mkdir", [FILE_MOVE] = "move", [FILE_REMOVE] = "remove"};
    struct job changing = *job;
    changing.inputs = *paths;
    changing.file_action = names[request->action];
    CLEANUP(admission_close) struct admission admission = {.operation = OPERATION_COPY_IN};
    int status = lasting_pass(&admission, &changing, front, result)
                     ?: ask(job, request, &admission.gate.job.inputs, front, result);
    return lasting_end(&admission, &changing, front, NULL, result, status);
}

int files_call(const struct job *job, const struct file_request *request,
               const struct job_front *front, struct result *result)
{
    struct path path, destination;
    if (!request->path[0] && request->action >= FILE_MAKE)
        return result_fail(result, VERDICT_INVALID, "the path is empty");
    TRY(files_make_absolute(&path, JOB_FOLDER, request->path, result));
    TRY(files_make_absolute(&destination, JOB_FOLDER, request->destination ?: "", result));
    struct listed_file items[] = {
        {.path = path.text, .mode = request->action == FILE_MAKE ? S_IFDIR | request->mode : 0},
        {.path = destination.text}};
    const struct file_list paths = {items, request->action == FILE_MOVE ? 2 : 1};
    if (request->action >= FILE_MAKE)
        return change(job, request, &paths, front, result);
    return lasting_pass_reading(job, front, result) ?: ask(job, request, &paths, front, result);
}

int files_watch(struct visit *visit, const struct job *job, const char *path, unsigned depth,
                const struct job_front *front, struct result *result)
{
    struct path absolute;
    TRY(files_make_absolute(&absolute, JOB_FOLDER, path, result));
    TRY(lasting_pass_reading(job, front, result));
    TRY(visit_open(visit, job, (struct visit_purpose){NEEDS, .follows = true, .has_files = true},
                   front, result));
    TRY(send_request(visit, job, (struct frame_file){FILE_WATCH, .depth = depth},
                     &(struct file_list){&(struct listed_file){.path = absolute.text}, 1}));
    return lasting_conclude(result, link_expect(&visit->link, FRAME_STARTED));
}

int files_next_event(struct visit *visit, struct file_event *event, int64_t until_ns)
{
    struct link *link = &visit->link;
    struct frame frame;
    struct frame_file_event head;
    int taken = link_await(link, &frame, until_ns);
    if (taken <= 0)
        return taken;
    if (frame.type == FRAME_DONE) {
        link->result->os_error = ENOENT;
        return result_fail(link->result, VERDICT_INVALID, "the watched folder has gone");
    }
    frame_read(&frame, &head, sizeof head);
    if (frame.type != FRAME_FILE_EVENT || head.change < CHANGE_CREATE ||
        head.change > CHANGE_LAST ||
        !frame_read_text(&frame, sizeof head, event->path, sizeof event->path))
        return link_violation(link, "an impossible change");
    event->change = head.change;
    return 1;
}

const char *file_change_name(enum file_change change)
{
    static const char *const names[] = {NULL, "create", "write", "remove", "rename", "chmod"};
    return names[change];
}

json_t *file_event_to_json(const struct file_event *event)
{
    return json_pack("{ss so}", "change", file_change_name(event->change), "path",
                     json_any_string(event->path));
}
