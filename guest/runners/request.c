#include "guest/runners/request.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define CANNOT_RUN 126

static bool read_layout(struct memory_layout *layout)
{
    char text[2048];
    uint64_t fields[48] = {0}; /* numbered as in proc(5) */
    if (read_small_file(AT_FDCWD, "/proc/self/stat", text, sizeof text) < 0)
        return false;
    const char *cursor = strrchr(text, ')');
    for (size_t number = 3; number < ARRAY_LENGTH(fields); number++) {
        if (!cursor || !(cursor = strchr(cursor, ' ')))
            return false;
        fields[number] = strtoull(++cursor, NULL, 10);
    }
    *layout = (struct memory_layout){.start_code = fields[26],
                                     .end_code = fields[27],
                                     .start_stack = fields[28],
                                     .start_data = fields[45],
                                     .end_data = fields[46],
                                     .start_brk = fields[47]};
    return true;
}

bool request_begin(struct runner_request *request)
{
    close(RUNNER_LIBRARY_FD);
    AUTO_CLOSE int unused = RUNNER_UNUSED_FD;
    request->unused_bytes =
        mmap(NULL, sizeof *request->unused_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, unused, 0);
    return request->unused_bytes != MAP_FAILED && fcntl(RUNNER_SOCKET_FD, F_SETFD, FD_CLOEXEC) == 0;
}

static uint64_t resident_bytes(void)
{
    char text[128];
    const char *second = read_small_file(AT_FDCWD, "/proc/self/statm", text, sizeof text) > 0
                             ? strchr(text, ' ')
                             : NULL;
    return second ? strtoull(second, NULL, 10) * (uint64_t)getpagesize() : 0;
}

bool request_announce_start(struct runner_request *request)
{
    char answer;
    request->started_bytes = resident_bytes();
    return write_all(RUNNER_SOCKET_FD, "", 1) == 0 &&
           read_exactly(RUNNER_SOCKET_FD, &answer, 1) == 0;
}

bool request_await(struct runner_request *request)
{
    AUTO_CLOSE int socket = RUNNER_SOCKET_FD;
    struct handover *handover = &request->handover;
    AUTO_CLOSE int input = -1;
    *request->unused_bytes = MAX(resident_bytes(), request->started_bytes) - request->started_bytes;
    if (!read_layout(&request->layout) || write_all(socket, "", 1) < 0 ||
        receive_with_fds(socket, handover, sizeof *handover, &input, 1) != sizeof *handover)
        return false;
    request->has_new_stdin = input >= 0;
    if (input >= 0 && dup2(input, STDIN_FILENO) < 0)
        return false;
    size_t size = (size_t)handover->argument_bytes + handover->variable_bytes;
    request->texts = malloc(size);
    return request->texts && read_exactly(socket, request->texts, size) == 0;
}

bool request_show_in_proc(const struct runner_request *request)
{
    const struct memory_layout *layout = &request->layout;
    uint64_t arguments = (uintptr_t)request->texts;
    uint64_t variables = arguments + request->handover.argument_bytes;
    struct prctl_mm_map map = {
        .start_code = layout->start_code,
        .end_code = layout->end_code,
        .start_data = layout->start_data,
        .end_data = layout->end_data,
        .start_brk = layout->start_brk,
        .brk = (uint64_t)syscall(SYS_brk, 0),
        .start_stack = layout->start_stack,
        .arg_start = arguments,
        .arg_end = variables,
        .env_start = variables,
        .env_end = variables + request->handover.variable_bytes,
        .exe_fd = (uint32_t)-1,
    };
    return prctl(PR_SET_MM, PR_SET_MM_MAP, &map, sizeof map, 0) == 0;
}

static char **unpack(char *texts, size_t count)
{
    char **list = calloc(count + 1, sizeof *list);
    for (size_t i = 0; list && i < count; i++, texts += strlen(texts) + 1)
        list[i] = texts;
    return list;
}

char **request_variables(const struct runner_request *request)
{
    const struct handover *handover = &request->handover;
    return unpack(request->texts + handover->argument_bytes, handover->variable_count);
}

void request_start_afresh(const struct runner_request *request)
{
    char **arguments = unpack(request->texts, request->handover.argument_count);
    char **variables = request_variables(request);
    *request->unused_bytes = 0;
    if (arguments && variables)
        execvpe(request->texts, arguments, variables);
    dprintf(STDERR_FILENO, "mayfly: cannot run %s: %s\n", request->texts, strerror(errno));
    _exit(CANNOT_RUN);
}
