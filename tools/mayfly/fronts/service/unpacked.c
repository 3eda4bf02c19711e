#include "mayfly/fronts/service/unpacked.h"

#include <string.h>

#include "mayfly/run/lasting.h"
#include "mayfly/run/one_file.h"
#include "tools/mayfly/run/lasting.h"
#include "vmm/base/units.h"

#define MAX_PATH_BYTES (8 * MIB)
#define RESERVED_STEP_BYTES MIB

int unpacked_add(struct unpacked *unpacked, const char *path, mode_t mode)
{
    unpacked->path_bytes += strlen(path);
    if (unpacked->files.count == MAX_FILES_IN || unpacked->path_bytes > MAX_PATH_BYTES)
        return refuse(unpacked->call->request, PROBLEM_TOO_LARGE,
                      "the body has more than %d files, or %s of paths: send it in parts",
                      MAX_FILES_IN, format_size(MAX_PATH_BYTES).text);
    struct listed_file *file = file_list_add(&unpacked->files, path);
    if (!file)
        return -ENOMEM;
    file->mode = mode;
    return 0;
}

int unpacked_append(struct unpacked *unpacked, const void *data, size_t size)
{
    struct request *request = unpacked->call->request;
    uint64_t total = unpacked->content.size + size;
    if (total > request->max_body_bytes)
        return request_refuse_size(request);
    if (total > MAX_BLOB_IN_MEMORY)
        TRY(request_reserve_body(request, roundup(total, RESERVED_STEP_BYTES)));
    unpacked->files.items[unpacked->files.count - 1].content.size += size;
    bytes_evict(&request->body);
    return request_blame_disk(request, "files",
                              blob_append(&unpacked->content, &request->account->room, data, size));
}

int unpacked_put(struct unpacked *unpacked)
{
    struct sandbox_call *call = unpacked->call;
    struct request *request = call->request;
    TRY(request_replace_body(request, &unpacked->content));
    TRY(request_make_room(request));
    char *next = request->body.data ?: "";
    for (size_t i = 0; i < unpacked->files.count; i++) {
        struct listed_file *file = &unpacked->files.items[i];
        file->content.data = next;
        file->content.mapping = request->body.mapping;
        file->mode = file->mode ?: one_file_usual_mode(&file->content);
        next += file->content.size;
    }
    struct job job = call->job;
    job.inputs = unpacked->files;
    return sandbox_call_blame(call, lasting_put(&job, &call->front, &call->result));
}

void unpacked_free(struct unpacked *unpacked)
{
    for (size_t i = 0; i < unpacked->files.count; i++)
        unpacked->files.items[i].content = (struct bytes){0}; /* it is borrowed */
    file_list_free(&unpacked->files);
    blob_free(&unpacked->content);
}
