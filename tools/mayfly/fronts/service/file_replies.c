#include "mayfly/fronts/service/file_replies.h"

#include "mayfly/common/json_writer.h"
#include "vmm/base/units.h"

/* What a list is counted as until it is whole. */
#define LIST_BYTES (16 * MIB)

static int fill_content(struct feed *feed)
{
    const void *data;
    ssize_t size = file_reader_read(&((struct sandbox_feed *)feed)->reader, &data);
    return size <= 0 ? (int)size ?: 1 : bytes_append(&feed->ready, data, (size_t)size);
}

int reply_file(struct request *request, const char *path, const char *user)
{
    AUTO_SANDBOX_FEED(feed);
    TRY(sandbox_feed_begin(&feed, request, fill_content));
    struct sandbox_call *call = &feed->call;
    TRY(sandbox_call_act_as(call, user));
    TRY(sandbox_call_blame(call, file_reader_open(&feed->reader, &call->job, path, ENTRY_FILE,
                                                  &call->front, &call->result)));
    uint64_t size = feed->reader.left;
    return size > 0 ? sandbox_feed_reply(&feed, "application/octet-stream", size)
                    : reply_bytes(request, 200, "application/octet-stream", "", 0);
}

struct info_writer {
    struct json_writer json;
    const char *key; /* or NULL inside an array */
    json_t *(*describe)(const struct file_info *info);
};

static int write_info(void *context, const struct file_info *info)
{
    struct info_writer *writer = context;
    json_write(&writer->json, writer->key, writer->describe(info));
    return writer->json.status;
}

int reply_file_call(struct sandbox_call *call, struct file_request request, const char *key,
                    json_t *(*describe)(const struct file_info *info))
{
    bool is_list = request.action == FILE_LIST;
    if (is_list)
        TRY(reply_reserve(call->request, LIST_BYTES));
    CLEANUP(blob_free) struct blob text = {0};
    struct blob_writer to_text = {&text, &call->request->account->room};
    struct info_writer writer = {.key = is_list ? NULL : key, .describe = describe};
    request.visit = write_info;
    request.context = &writer;

    json_writer_start(&writer.json, blob_sink(&to_text));
    json_write_open(&writer.json, NULL, '{');
    if (is_list)
        json_write_open(&writer.json, key, '[');
    TRY(sandbox_call_blame(call, files_call(&call->job, &request, &call->front, &call->result)));
    if (is_list)
        json_write_close(&writer.json, ']');
    json_write_close(&writer.json, '}');
    TRY(request_blame_disk(call->request, "reply", json_writer_finish(&writer.json)));
    return reply_blob(call->request, 200, "application/json", &text);
}
