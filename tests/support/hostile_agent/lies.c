#include <string.h>
#include <sys/stat.h>

#include "guest/protocol/lasting.h"
#include "tests/support/hostile_agent/misdeeds.h"

#define SEND(host, type, head, texts)                                                  \
    (channel_queue_parts(host, type, &(head), sizeof(head), texts, sizeof(texts) - 1), \
     host_flush(host))

static void lie_about_files(struct channel *host, const char *name)
{
    const struct frame_file_info info = {.mode = S_IFREG};
    if (strcmp(name, "/unended") == 0)
        SEND(host, FRAME_FILE_INFO, info, "/a\0b\0c\0d");
    if (strcmp(name, "/controls") == 0)
        SEND(host, FRAME_FILE_INFO, info, "/\x1b[2J\0\x1b\0\xff\0\0");
    while (strcmp(name, "/flood") == 0)
        SEND(host, FRAME_FILE_INFO, info, "/a\0\0\0\0");
    if (strcmp(name, "/change") == 0) {
        const struct frame_file_event event = {CHANGE_LAST + 1};
        host_send(host, FRAME_STARTED, NULL, 0);
        SEND(host, FRAME_FILE_EVENT, event, "a");
    }
}

static void lie_about_process(struct channel *host, uint32_t pid)
{
    const struct frame_process process = {.pid = pid, .flags = pid == 2 ? PROCESS_ENDED : 0};
    SEND(host, FRAME_PROCESS, process, "/\0a\0");
    static const char output[4096];
    if (pid == 3)
        for (;;)
            host_send(host, FRAME_STDOUT, output, sizeof output);
}

void lie_about_sandbox(struct channel *host, const struct frame *request)
{
    struct frame_follow follow;
    size_t offset = sizeof(struct frame_file);
    frame_read(request, &follow, sizeof follow);
    if (request->type == FRAME_FILE)
        lie_about_files(host, frame_next_text(request, &offset));
    if (request->type == FRAME_FOLLOW)
        lie_about_process(host, follow.pid);
    if (request->type == FRAME_PROCESSES)
        for (;;)
            lie_about_process(host, 1);
    if (request->type == FRAME_CONTEXTS)
        for (;;)
            host_send(host, FRAME_CONTEXT, "a\0/", sizeof "a\0/");
    host_send(host, FRAME_DONE, NULL, 0);
}
