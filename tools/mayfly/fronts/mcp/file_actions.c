#include "mayfly/fronts/mcp/actions.h"
#include "mayfly/fronts/mcp/content.h"
#include "mayfly/run/files.h"
#include "mayfly/run/one_file.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define DEFAULT_WATCH_NS (10 * NS_PER_SECOND)
#define SETTLING_NS (200 * NS_PER_MS) /* for the changes that come with the first */
#define MAX_CHANGES 1000

int mcp_read_file(struct mcp_use *use)
{
    json_int_t offset = json_integer_value(json_object_get(use->arguments, "offset"));
    if (offset < 0)
        return fail(&use->result.message, ERANGE, "\"offset\" must not be negative");
    CLEANUP(bytes_free) struct bytes file = {0};
    TRY(mcp_begin_in_sandbox(use));
    const struct limits limits = limits_with_defaults(&use->job.limits, true);
    TRY(one_file_read(&use->job, mcp_word(use, "path"), sink_to_bytes(&file),
                      limits_bytes_out(&limits, true), &use->front, &use->result));
    return mcp_content_add_file(use->content, &file, (size_t)offset, use->session->text_bytes);
}

int mcp_write_file(struct mcp_use *use)
{
    TRY(mcp_begin_in_sandbox(use));
    json_auto_t *files =
        json_pack("{sO}", mcp_word(use, "path"), json_object_get(use->arguments, "content"));
    bool in_base64 = json_is_true(json_object_get(use->arguments, "base64"));
    TRY((in_base64 ? read_files_base64 : read_files)(&use->job.inputs, files,
                                                     &use->result.message));
    struct file_mode mode = {0};
    if (mcp_word(use, "mode"))
        TRY(set_file_mode(&mode, mcp_word(use, "mode"), &use->result.message));
    const struct listed_file *file = &use->job.inputs.items[0];
    TRY(one_file_write(&use->job, file->path, &file->content, mode, &use->front, &use->result));
    return mcp_content_add_text(use->content, "wrote %zu bytes", file->content.size);
}

static int act(struct mcp_use *use, enum file_action action)
{
    uint64_t depth = 1;
    json_auto_t *found = json_array();
    TRY(mcp_begin_in_sandbox(use) ?: mcp_read_scalar(use, "depth", set_depth, &depth));
    const struct file_request request = {
        .action = action,
        .path = mcp_word(use, "path") ?: ".",
        .destination = mcp_word(use, "to"),
        .depth = (unsigned)depth,
        .mode = 0755,
        .visit = file_info_append,
        .context = found,
    };
    TRY(files_call(&use->job, &request, &use->front, &use->result));
    return action == FILE_LIST     ? mcp_answer_list(use, "files", found)
           : action == FILE_REMOVE ? mcp_content_add_text(use->content, "removed")
                                   : mcp_answer(use, json_incref(json_array_get(found, 0)));
}

int mcp_list_files(struct mcp_use *use)
{
    return act(use, FILE_LIST);
}

int mcp_stat_file(struct mcp_use *use)
{
    return act(use, FILE_STAT);
}

int mcp_make_folder(struct mcp_use *use)
{
    return act(use, FILE_MAKE);
}

int mcp_move_file(struct mcp_use *use)
{
    return act(use, FILE_MOVE);
}

int mcp_remove_file(struct mcp_use *use)
{
    return act(use, FILE_REMOVE);
}

int mcp_watch_folder(struct mcp_use *use)
{
    AUTO_VISIT(visit);
    uint64_t depth = 1;
    int64_t wait_ns = MIN((int64_t)DEFAULT_WATCH_NS, use->session->max.timeout_ns);
    TRY(mcp_begin_in_sandbox(use) ?: mcp_read_scalar(use, "depth", set_depth, &depth));
    TRY(mcp_read_wait(use, &wait_ns));
    TRY(files_watch(&visit, &use->job, mcp_word(use, "path"), (unsigned)depth, &use->front,
                    &use->result));
    json_auto_t *changes = json_array();
    for (int64_t until_ns = monotonic_ns() + wait_ns; json_array_size(changes) < MAX_CHANGES;) {
        struct file_event event;
        int found = files_next_event(&visit, &event, until_ns);
        TRY(found);
        if (!found)
            break;
        if (json_array_append_new(changes, file_event_to_json(&event)) < 0)
            return -ENOMEM;
        until_ns = MIN(until_ns, monotonic_ns() + (int64_t)SETTLING_NS);
    }
    return mcp_answer_list(use, "changes", changes);
}
