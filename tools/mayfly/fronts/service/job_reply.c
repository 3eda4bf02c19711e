#include "mayfly/fronts/service/job_reply.h"

#include <string.h>

#include "mayfly/common/json.h"
#include "mayfly/common/json_members.h"
#include "mayfly/fronts/service/route.h"
#include "mayfly/fronts/service/service.h"
#include "vmm/base/cleanup.h"

/* `before`, the result, and `after`. */
struct wrapped_result {
    struct store *store;
    struct stored_job job;
    struct bytes before;
    uint64_t result_bytes;
    const char *after;
    uint64_t sent;
    bool erases;
};

static ssize_t copy_out(char *to, size_t capacity, const char *data, size_t size)
{
    memcpy(to, data, MIN(size, capacity));
    return (ssize_t)MIN(size, capacity);
}

static ssize_t read_at(const struct wrapped_result *reply, uint64_t offset, char *to,
                       size_t capacity)
{
    if (offset < reply->before.size)
        return copy_out(to, capacity, reply->before.data + offset, reply->before.size - offset);
    offset -= reply->before.size;
    if (offset < reply->result_bytes)
        return job_store_read(reply->store, reply->job.number, JOB_PART_RESULT, offset, to,
                              capacity, &(struct error){0});
    const char *rest = reply->after + (offset - reply->result_bytes);
    return copy_out(to, capacity, rest, strlen(rest));
}

static void erase_if_asked(struct wrapped_result *reply)
{
    if (reply->erases)
        job_store_erase(reply->store, &reply->job, &(struct error){0});
    reply->erases = false;
}

static ssize_t read_wrapped(void *context, char *to, size_t capacity)
{
    struct wrapped_result *reply = context;
    size_t filled = 0;
    ssize_t size = 0;
    while (filled < capacity &&
           (size = read_at(reply, reply->sent, to + filled, capacity - filled)) > 0) {
        filled += (size_t)size;
        reply->sent += (size_t)size;
    }
    /* So that a client that has the whole reply finds the job gone. */
    if (reply->sent >= reply->before.size + reply->result_bytes)
        erase_if_asked(reply);
    return size < 0 ? size : (ssize_t)filled;
}

static void release_wrapped(void *context)
{
    struct wrapped_result *reply = context;
    erase_if_asked(reply);
    bytes_free(&reply->before);
    free(reply);
}

/* Takes what `before` holds. */
static int reply_wrapped(struct request *request, const struct stored_job *job,
                         struct bytes *before, const char *after, bool erases)
{
    struct wrapped_result *reply = malloc(sizeof *reply);
    if (!reply)
        return -ENOMEM;
    *reply = (struct wrapped_result){
        request->service->store, *job, *before, (uint64_t)job->result_bytes, after, 0, erases,
    };
    *before = (struct bytes){0};
    uint64_t size = reply->before.size + reply->result_bytes + strlen(after);
    return reply_stream(request, "application/json",
                        (struct reply_source){read_wrapped, release_wrapped, reply, size});
}

int job_reply_find(struct request *request, const char *id, struct stored_job *job,
                   json_t **summary)
{
    int status = job_store_find(request->service->store, request->caller.tenant, id, job, summary,
                                &request->problem.words);
    if (status == -ENOENT)
        return refuse(
            request, PROBLEM_NOT_FOUND,
            "there is no such job: a finished one is erased after the service's retention");
    return status;
}

int job_reply_status(struct request *request, unsigned status, const char *id)
{
    struct stored_job job;
    json_auto_t *summary = NULL;
    TRY(job_reply_find(request, id, &job, &summary));
    if (job.state != JOB_DONE)
        return reply_json(request, status, json_incref(summary));
    CLEANUP(bytes_free) struct bytes before = {0};
    TRY(json_append(&before, summary));
    before.size--; /* reopens the object */
    TRY(bytes_append_text(&before, ", \"result\": "));
    TRY(reply_wrapped(request, &job, &before, "}\n", false));
    request->status = status;
    return 0;
}

int job_reply_result(struct request *request, const struct stored_job *job)
{
    return reply_wrapped(request, job, &(struct bytes){0}, "\n", false);
}

int job_reply_result_once(struct request *request, const struct stored_job *job)
{
    return reply_wrapped(request, job, &(struct bytes){0}, "\n", true);
}

static int load_text(struct request *request, const struct stored_job *job, struct blob *text)
{
    char piece[16 << 10];
    ssize_t size;
    while ((size = job_store_read(request->service->store, job->number, JOB_PART_RESULT, text->size,
                                  piece, sizeof piece, &request->problem.words)) > 0)
        TRY(request_blame_disk(request, "result",
                               blob_append(text, &request->account->room, piece, (size_t)size)));
    return (int)size;
}

int job_reply_load_result(struct request *request, const struct stored_job *job, json_t **fields)
{
    CLEANUP(blob_free) struct blob spooled = {0};
    CLEANUP(bytes_free) struct bytes text = {0};
    TRY(load_text(request, job, &spooled));
    TRY(blob_map(&spooled, &text));
    TRY(claim_for_json(&request->memory_claim, request->account, text.size, 0, false,
                       request_cancel_fd(request)));
    json_auto_t *object = json_object();
    CLEANUP(json_members_free)
    struct json_members members = {.text = text.data, .size = text.size, .mapping = text.mapping};
    int more;
    while ((more = json_members_next(&members, &request->problem.words)) > 0) {
        const char *key = json_string_value(members.key);
        if (strncmp(key, "files", strlen("files")) != 0 &&
            (strncmp(key, "std", strlen("std")) != 0 || members.value_size < SMALL_BODY_BYTES) &&
            json_object_set(object, key, members.value) < 0)
            return -ENOMEM;
    }
    *fields = json_incref(object);
    return more;
}
