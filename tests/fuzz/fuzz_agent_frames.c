/* The host's reading of an agent's frames. The input scripts an agent that mostly keeps the rules.
 */
#include <assert.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "mayfly/agent/download.h"
#include "mayfly/agent/task.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define OUTPUT_LIMIT 600
#define MAX_FRAMES 96

static const struct frame_fetch caps = {.bytes = 500, .entries = 12, .depth = 3};

struct script {
    const uint8_t *data;
    size_t size;
    struct channel agent;
    bool said_success;
};

static uint8_t next_byte(struct script *script)
{
    if (script->size == 0)
        return 0;
    script->size--;
    return *script->data++;
}

static bool rarely(struct script *script)
{
    return next_byte(script) >= 248;
}

static uint64_t next_number(struct script *script, unsigned usual_range)
{
    bool wild = rarely(script);
    uint64_t number = next_byte(script);
    for (int i = 0; wild && i < 7; i++)
        number = number << 8 | next_byte(script);
    return wild ? number : number % usual_range;
}

static void say_bytes(struct script *script, enum frame_type type, size_t size)
{
    uint8_t bytes[256];
    for (size_t i = 0; i < size; i++)
        bytes[i] = i < 16 ? next_byte(script) : 0;
    channel_queue(&script->agent, type, bytes, size);
}

static void say_entry(struct script *script)
{
    static const char *const names[] = {"a", "b", "c", "link", "\xff", "\x1b", "..", ".", ""};
    char path[64] = "";
    for (size_t used = 0, left = 1 + next_byte(script) % 4; left > 0; left--) {
        size_t choices = rarely(script) ? ARRAY_LENGTH(names) : ARRAY_LENGTH(names) - 3;
        used += (size_t)snprintf(path + used, sizeof path - used, "%s%s",
                                 names[next_byte(script) % choices], left > 1 ? "/" : "");
    }
    struct frame_entry entry = {
        .kind = (uint32_t)next_number(script, ENTRY_PAST_LIMIT) + 1,
        .mode = (uint32_t)next_byte(script) << 4,
        .size = next_number(script, 200),
    };
    const struct frame_time time = {(int64_t)next_number(script, 256)};
    if (time.modified_ns % 2)
        channel_queue(&script->agent, FRAME_TIME, &time, sizeof time);
    channel_queue_parts(&script->agent, FRAME_ENTRY, &entry, sizeof entry, path,
                        strlen(path) + rarely(script));
    if (entry.kind == ENTRY_FILE && entry.size > 0)
        say_bytes(script, FRAME_DATA, rarely(script) ? next_byte(script) : entry.size % 256);
}

static void say_exit(struct script *script)
{
    struct frame_exit report = {
        .cause = (uint32_t)next_number(script, EXIT_CPU_LIMIT) + 1,
        .code = (uint32_t)next_number(script, 3),
        .wall_ns = (int64_t)next_number(script, 256),
        .cpu_ns = (int64_t)next_number(script, 256),
        .peak_memory_bytes = next_number(script, 256),
    };
    script->said_success |= report.cause == EXIT_EXITED && report.code == 0;
    channel_queue(&script->agent, FRAME_EXIT, &report, sizeof report);
}

static void perhaps_say_anything(struct script *script)
{
    if (!rarely(script))
        return;
    enum frame_type type = next_byte(script) % (FRAME_FAILURE + 2);
    script->said_success |= type == FRAME_EXIT;
    say_bytes(script, type, next_byte(script));
}

static void say_all(struct script *script)
{
    perhaps_say_anything(script);
    channel_queue(&script->agent, FRAME_STARTED, NULL, 0);
    for (int left = next_byte(script) % 8; left > 0; left--) {
        say_bytes(script, next_byte(script) % 2 ? FRAME_STDOUT : FRAME_STDERR, next_byte(script));
        perhaps_say_anything(script);
    }
    say_exit(script);
    for (int left = MAX_FRAMES; left > 0 && script->size > 2; left--) {
        say_entry(script);
        perhaps_say_anything(script);
    }
    channel_queue(&script->agent, FRAME_DONE, NULL, 0);
    struct channel_buffer *out = &script->agent.out;
    if (rarely(script))
        out->end -= MIN(out->end, next_byte(script));
    if (rarely(script) && out->end > 0) {
        out->bytes[next_number(script, 256) % out->end] ^= next_byte(script);
        script->said_success = true;
    }
}

static int fake_explain_end(void *context, struct result *result)
{
    (void)context;
    return result_fail(result, VERDICT_CRASHED, "hung up");
}

static void listen_to(int fd, int out_fd, struct result *result)
{
    const struct link_peer peer = {.explain_end = fake_explain_end};
    struct task task = {.limits = {.timeout_ns = 60 * NS_PER_SECOND, .output_bytes = OUTPUT_LIMIT}};
    struct streams streams;
    streams_open(&streams, &(struct stream_ends){.input_fd = -1, .output_fds = {-1, -1}},
                 OUTPUT_LIMIT);
    CLEANUP(link_close) struct link link = LINK_CLOSED;
    if (link_open(&link, fd, peer, -1, 60 * NS_PER_SECOND, result) == 0 &&
        task_run(&task, &link, &streams) == 0)
        download_files(&link, out_fd, &caps);
    streams_close(&streams, -1, result);
}

/* The folder is ROOT/out, and ROOT/out/link leads back to ROOT. */
static int check_and_remove(const char *path, const struct stat *status, int kind, struct FTW *at)
{
    (void)kind;
    const char *name = path + at->base;
    assert(at->level != 1 || strcmp(name, "out") == 0);
    assert(at->level <= 1 + (int)caps.depth);
    assert(S_ISLNK(status->st_mode) == (at->level == 2 && strcmp(name, "link") == 0));
    assert(!(status->st_mode & (S_ISUID | S_ISGID)) && strncmp(name, ".mayfly-", 8) != 0);
    return remove(path);
}

static void listen_into_folder(int fd, struct result *result)
{
    char root[] = "/tmp/mayfly-fuzz-XXXXXX";
    AUTO_CLOSE int root_fd = mkdtemp(root) ? open(root, O_DIRECTORY) : -1;
    if (mkdirat(root_fd, "out", 0700) < 0 || symlinkat("..", root_fd, "out/link") < 0)
        abort();
    AUTO_CLOSE int out_fd = openat(root_fd, "out", O_DIRECTORY);
    listen_to(fd, out_fd, result);
    if (nftw(root, check_and_remove, 8, FTW_DEPTH | FTW_PHYS) != 0)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0)
        abort();
    struct script script = {.data = data, .size = size, .agent.fd = ends[1]};
    bool into_folder = next_byte(&script) % 4 == 1;
    say_all(&script);
    channel_send(&script.agent);
    shutdown(ends[1], SHUT_WR);

    CLEANUP(result_free) struct result result = {0};
    if (into_folder)
        listen_into_folder(ends[0], &result);
    else
        listen_to(ends[0], -1, &result);
    channel_close(&script.agent);

    uint64_t file_bytes = 0;
    for (size_t i = 0; i < result.files.count; i++)
        file_bytes += result.files.items[i].captured.size;
    assert(file_bytes <= caps.bytes);
    assert(result.files.count + result.files_left_out.count <= caps.entries + 2);
    assert(result.output[0].size <= OUTPUT_LIMIT && result.output[1].size <= OUTPUT_LIMIT);
    assert(result.verdict != VERDICT_OK || script.said_success);
    assert((result.verdict == VERDICT_OK || result.verdict == VERDICT_FAILED) ==
           !result.message.text[0]);
    return 0;
}
