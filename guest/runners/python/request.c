#include "guest/runners/python/request.h"

#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

#define CANNOT_RUN 126

/* A ZIP file ends with a record that begins so, and then a comment of up to 64 KiB. */
#define ZIP_END_MARK "PK\5\6"
#define ZIP_END_REACH (22 + 65535)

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

bool request_await(struct runner_request *request)
{
    AUTO_CLOSE int socket = RUNNER_SOCKET_FD;
    struct handover *handover = &request->handover;
    AUTO_CLOSE int input = -1;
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

/* Compiled files have "\r\n" after a two-byte version. Source that happens to just starts afresh.
 */
static bool holds_source(int fd, const char *name)
{
    struct stat status;
    const char *extension = strrchr(name, '.');
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) ||
        (extension && strcmp(extension, ".pyc") == 0))
        return false;
    char head[4] = {0};
    size_t size = (size_t)MIN(status.st_size, ZIP_END_REACH);
    AUTO_FREE char *tail = malloc(size + 1);
    return tail && pread(fd, head, sizeof head, 0) >= 0 && memcmp(head + 2, "\r\n", 2) != 0 &&
           pread(fd, tail, size, status.st_size - (off_t)size) == (ssize_t)size &&
           !memmem(tail, size, ZIP_END_MARK, strlen(ZIP_END_MARK));
}

static char *make_absolute(const char *name)
{
    if (name[0] == '/')
        return strdup(name);
    char folder[PATH_MAX];
    char *path;
    return getcwd(folder, sizeof folder) && asprintf(&path, "%s/%s", folder, name) >= 0 ? path
                                                                                        : NULL;
}

static char *real_folder(const char *name)
{
    char path[PATH_MAX];
    if (!realpath(name, path))
        return NULL;
    size_t length = (size_t)(strrchr(path, '/') - path);
    return strndup(path, MAX(length, 1));
}

bool request_open_script(struct runner_request *request)
{
    const char *name = request->texts + strlen(request->texts) + 1;
    AUTO_CLOSE int fd = open(name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || !holds_source(fd, name))
        return false;
    request->script_path = make_absolute(name);
    request->script_folder = real_folder(name);
    request->script = fdopen(take_fd(&fd), "rb");
    return request->script_path && request->script_folder && request->script;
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

void request_start_afresh(const struct runner_request *request)
{
    const struct handover *handover = &request->handover;
    char **arguments = unpack(request->texts, handover->argument_count);
    char **variables = unpack(request->texts + handover->argument_bytes, handover->variable_count);
    if (arguments && variables)
        execvpe(request->texts, arguments, variables);
    dprintf(STDERR_FILENO, "mayfly: cannot run %s: %s\n", request->texts, strerror(errno));
    _exit(CANNOT_RUN);
}
