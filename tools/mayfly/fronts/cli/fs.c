/* mayfly fs */
#include <stddef.h>
#include <stdio.h>

#include "mayfly/common/text.h"
#include "mayfly/fronts/cli/commands.h"
#include "mayfly/fronts/cli/cp.h"
#include "mayfly/fronts/cli/table.h"
#include "mayfly/run/files.h"
#include "vmm/base/units.h"

struct fs_call {
    struct call call;
    uint64_t depth;
    struct file_mode mode;
    const char *path;
};

static void fs_call_free(struct fs_call *self)
{
    call_free(&self->call);
}

#define AUTO_FS_CALL(name) CLEANUP(fs_call_free) struct fs_call name = {.call = CALL_EMPTY}

static const struct setting no_settings[] = {{0}};

static const struct setting depth_settings[] = {
    {"depth", 0, NULL, "N", "levels of folders, up to 64 (default: 1)", set_depth,
     offsetof(struct fs_call, depth)},
    {0},
};

static const struct setting mode_settings[] = {
    {"mode", 0, NULL, "OCTAL", "its permissions", set_file_mode, offsetof(struct fs_call, mode)},
    {0},
};

static const struct setting user_settings[] = {
    {"user", 'u', NULL, "USER[:GROUP]", "act as this user, with its permissions", set_text,
     offsetof(struct job, user)},
    {0},
};

static int begin(struct fs_call *self, const struct invocation *invocation,
                 const struct setting *own, size_t min, size_t max)
{
    struct call *call = &self->call;
    const struct option_group groups[] = {{own, self},
                                          {user_settings, &call->job},
                                          {call_tenant_settings, call},
                                          {policy_settings, &call->policy},
                                          {call_json_settings, call},
                                          {0}};
    int status = call_begin(call, invocation, groups, min, max) ?: call_take_sandbox(call);
    self->path =
        status == 0 && call->operands.words.count > 1 ? call->operands.words.items[1] : ".";
    call->job.as_user = call->job.user != NULL;
    return status;
}

static int act(struct fs_call *self, enum file_action action)
{
    static const struct column columns[] = {
        {"TYPE", "type"},   {"MODE", "mode"}, {"OWNER", "owner"},
        {"GROUP", "group"}, {"SIZE", "size"}, {"MODIFIED", "modified"},
        {"PATH", "path"},   {"", "target"},   {0}};
    struct call *call = &self->call;
    json_auto_t *rows = json_array();
    const struct file_request request = {
        .action = action,
        .path = self->path,
        .destination = action == FILE_MOVE ? call->operands.words.items[2] : NULL,
        .depth = (unsigned)self->depth,
        .mode = self->mode.is_given ? self->mode.bits : 0755,
        .visit = file_info_append,
        .context = rows,
    };
    TRY(files_call(&call->job, &request, &call->front, &call->result));
    if (call->json && action != FILE_LIST)
        return action == FILE_REMOVE ? 0 : call_print_json(call, json_array_get(rows, 0));
    return action == FILE_LIST || action == FILE_STAT ? table_print(call, rows, columns) : 0;
}

#define ACTION(name, action, settings, min, max)                                             \
    static int name(const struct invocation *invocation)                                     \
    {                                                                                        \
        AUTO_FS_CALL(self);                                                                  \
        return call_end(&self.call,                                                          \
                        begin(&self, invocation, settings, min, max) ?: act(&self, action)); \
    }

ACTION(run_ls, FILE_LIST, depth_settings, 1, 2)
ACTION(run_stat, FILE_STAT, no_settings, 2, 2)
ACTION(run_mkdir, FILE_MAKE, mode_settings, 2, 2)
ACTION(run_mv, FILE_MOVE, no_settings, 3, 3)
ACTION(run_rm, FILE_REMOVE, no_settings, 2, 2)

static int run_cat(const struct invocation *invocation)
{
    AUTO_FS_CALL(self);
    struct call *call = &self.call;
    return call_end(call, begin(&self, invocation, no_settings, 2, 2)
                              ?: one_file_read(&call->job, self.path, sink_to_fd(STDOUT_FILENO),
                                               UINT64_MAX, &call->front, &call->result));
}

static int run_write(const struct invocation *invocation)
{
    AUTO_FS_CALL(self);
    return call_end(&self.call, begin(&self, invocation, mode_settings, 2, 2)
                                    ?: cp_stdin(&self.call, self.path, self.mode));
}

static int print_events(struct fs_call *self)
{
    struct call *call = &self->call;
    AUTO_VISIT(visit);
    TRY(files_watch(&visit, &call->job, self->path, (unsigned)self->depth, &call->front,
                    &call->result));
    json_auto_t *ready = json_pack("{ss ss}", "change", "start", "path", "");
    if (call->json)
        TRY(call_print_json(call, ready));
    for (;;) {
        struct file_event event;
        TRY(files_next_event(&visit, &event, INT64_MAX));
        json_auto_t *object = file_event_to_json(&event);
        if (call->json)
            TRY(call_print_json(call, object));
        else if (dprintf(STDOUT_FILENO, "%s %s\n", file_change_name(event.change),
                         escaped(event.path).text) < 0)
            return fail_errno(&call->result.message, "cannot print the change");
    }
}

static int run_watch(const struct invocation *invocation)
{
    AUTO_FS_CALL(self);
    return call_end(&self.call,
                    begin(&self, invocation, depth_settings, 1, 2) ?: print_events(&self));
}

#define PART(word, summary_, usage_, example_)                                       \
    &(const struct command)                                                          \
    {                                                                                \
        .name = "fs " #word, .summary = (summary_), .usage = "[OPTIONS] ID " usage_, \
        .example = "  mayfly fs " #word " \"$id\" " example_ "\n", .run = run_##word \
    }

static const struct command *const parts[] = {
    PART(ls, "List a folder", "[PATH]", "/job --depth 2"),
    PART(stat, "Describe a file, folder or link", "PATH", "report.pdf --json"),
    PART(cat, "Print a file", "PATH", "/etc/os-release"),
    PART(write, "Write stdin to a file", "PATH", "data.csv < data.csv"),
    PART(mkdir, "Make a folder, and those above it", "PATH", "src/tests"),
    PART(mv, "Move a file or folder to a new path", "PATH NEWPATH", "draft.md README.md"),
    PART(rm, "Remove a file, or a folder with all that it holds", "PATH", "build"),
    PART(watch, "Print each change in a folder", "[PATH]", "src --depth 64"),
    NULL,
};

const struct command fs_command = {
    .name = "fs",
    .summary = "List, read, change and watch a sandbox's files",
    .run = command_run_part,
    .parts = parts,
};
