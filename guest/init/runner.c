#include "guest/init/runner.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "guest/runners/handover.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

/* Well within what exec takes, so that a runner never accepts what a fresh start would refuse. */
#define MAX_HANDED_OVER ((size_t)120 * 1024)

/* Beginnings of the variables that the loader, libc or any interpreter reads as it starts. */
static const char *const start_up_variables[] = {
    "LD_",         "GLIBC_", "MALLOC_", "LC_",   "LANG", "LOCPATH=",
    "GCONV_PATH=", "TZ",     "HOME=",   "PATH=", NULL,
};

/* The end of what a runner wrote as it warmed up. */
struct last_words {
    size_t length;
    char text[2048];
};

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static int add_all(struct text_list *list, char *const *texts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        TRY(text_list_add(list, texts[i], strlen(texts[i])));
    return 0;
}

static int compose(struct job_command *command, const struct runner_kind *kind,
                   const struct job_command *setting)
{
    for (const char *const *word = kind->command; *word; word++)
        TRY(text_list_add(&command->arguments, *word, strlen(*word)));
    if (kind->starts_in_root)
        TRY(text_list_add(&command->arguments, setting->workdir, strlen(setting->workdir)));
    TRY(add_all(&command->arguments, setting->arguments.items, setting->arguments.count));
    TRY(add_all(&command->environment, setting->environment.items, setting->environment.count));
    TRY(text_list_add(&command->environment, kind->loading_variable,
                      strlen(kind->loading_variable)));
    return command_set_workdir(command, setting->workdir, strlen(setting->workdir));
}

static bool write_embedded(int fd, struct embedded_file file)
{
    return fd >= 0 && write_all(fd, file.start, (size_t)(file.end - file.start)) == 0;
}

static bool place_script(const struct runner_kind *kind)
{
    AUTO_CLOSE int fd = open(kind->script_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0444);
    return write_embedded(fd, kind->script);
}

static int spawn(struct runner *runner, struct process *process, const struct user *user,
                 struct error *error)
{
    const struct runner_kind *kind = runner->kind;
    int pair[2];
    AUTO_CLOSE int library = memfd_create("mayfly-runner", MFD_CLOEXEC);
    if (!write_embedded(library, kind->library) || (kind->script_path && !place_script(kind)) ||
        (runner->unused_fd = memfd_create("mayfly-runner", MFD_CLOEXEC)) < 0 ||
        ftruncate(runner->unused_fd, sizeof(uint64_t)) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return fail_errno(error, "cannot set up the runner");
    runner->socket = pair[0];
    AUTO_CLOSE int theirs = pair[1];
    const int extra_fds[] = {[RUNNER_SOCKET_FD - RUNNER_FIRST_FD] = theirs,
                             [RUNNER_UNUSED_FD - RUNNER_FIRST_FD] = runner->unused_fd,
                             [RUNNER_LIBRARY_FD - RUNNER_FIRST_FD] = library};
    const struct spawn_options options = {.ends_with_machine = true,
                                          .extra_fds = extra_fds,
                                          .extra_fd_count = ARRAY_LENGTH(extra_fds),
                                          .first_extra_fd = RUNNER_FIRST_FD};
    struct job_command command = runner->command;
    char root[] = "/";
    if (kind->starts_in_root)
        command.workdir = root;
    TRY(process_spawn(process, &command, user, &options, error));
    struct text_list *environment = &runner->command.environment;
    environment->count--;
    free(TAKE(environment->items[environment->count]));
    return 0;
}

/* Reads all that is waiting. False at the end of the stream. */
static bool overhear(int fd, struct last_words *words)
{
    const size_t half = sizeof words->text / 2;
    for (;;) {
        if (words->length > half) {
            memmove(words->text, words->text + words->length - half, half);
            words->length = half;
        }
        ssize_t size = read(fd, words->text + words->length, half - 1);
        if (size <= 0)
            return size < 0 && errno == EAGAIN;
        words->length += (size_t)size;
    }
}

static const char *last_line(struct last_words *words)
{
    while (words->length > 0 && words->text[words->length - 1] == '\n')
        words->length--;
    words->text[words->length] = '\0';
    const char *newline = strrchr(words->text, '\n');
    if (newline)
        return newline + 1;
    return words->length > 0 ? words->text : "Python ended without a message";
}

/* What the runner prints until then is not the job's output. */
static bool await_byte(int socket, const struct process *process, struct last_words *errors)
{
    struct last_words ignored = {0};
    struct pollfd watched[] = {
        {.fd = socket, .events = POLLIN},
        {.fd = process->ends[STDOUT_FILENO], .events = POLLIN},
        {.fd = process->ends[STDERR_FILENO], .events = POLLIN},
    };
    while (watched[0].revents == 0) {
        if (TEMP_FAILURE_RETRY(poll(watched, ARRAY_LENGTH(watched), -1)) < 0)
            return false;
        if (!overhear(watched[1].fd, &ignored))
            watched[1].fd = -1;
        if (!overhear(watched[2].fd, errors))
            watched[2].fd = -1;
    }
    char ready;
    return read(socket, &ready, 1) == 1;
}

static bool let_warm_up(int socket, const struct process *process, struct last_words *errors)
{
    return write_all(socket, "", 1) == 0 && await_byte(socket, process, errors);
}

/* Memory stays charged to the cgroup in which it was first touched, so the runner warms up in
 * another. What the image's code starts there would escape the job's limits, and is killed. A
 * preloaded module may need what it starts, so its runner stays where it is. */
static bool await_warmth(const struct runner *runner, const struct process *process,
                         struct last_words *errors)
{
    struct cgroup aside;
    if (!await_byte(runner->socket, process, errors))
        return false;
    if (runner->has_preloads || cgroup_create(&aside, &(struct error){0}) < 0)
        return let_warm_up(runner->socket, process, errors);
    bool is_warm = cgroup_move(&aside, process->pid) == 0 &&
                   let_warm_up(runner->socket, process, errors) &&
                   cgroup_move(&process->group.v2, process->pid) == 0;
    cgroup_empty(&aside);
    cgroup_destroy(&aside);
    return is_warm;
}

static uint64_t read_unused_bytes(const struct runner *runner)
{
    uint64_t bytes;
    return pread(runner->unused_fd, &bytes, sizeof bytes, 0) == sizeof bytes ? bytes : 0;
}

int runner_start(struct runner *runner, const char *name, struct process *process,
                 const struct job_command *setting, const struct user *user, struct error *error)
{
    const struct runner_kind *kind = runner_kind_find(name);
    if (!kind)
        return fail(error, EINVAL, "there is no runner named '%s'", name);
    for (const char *const *variable = kind->ruling_out_variables; *variable; variable++)
        if (command_variable(setting, *variable))
            return 0;
    *runner = (struct runner){.kind = kind, .socket = -1, .unused_fd = -1};
    if (compose(&runner->command, kind, setting) < 0)
        return fail(error, ENOMEM, "no memory for the runner's command");
    TRY(spawn(runner, process, user, error));

    struct last_words errors = {0};
    runner->has_preloads = setting->arguments.count > 0;
    runner->is_waiting = await_warmth(runner, process, &errors);
    runner->loaded_bytes = read_unused_bytes(runner);
    if (!runner->is_waiting && runner->has_preloads)
        return fail(error, EINVAL, "cannot preload the image's modules: %s", last_line(&errors));
    return 0;
}

bool runner_depends_on(const char *path)
{
    bool is_data = starts_with(path, JOB_FOLDER "/") || starts_with(path, "/tmp/") ||
                   strcmp(path, JOB_FOLDER) == 0;
    return !is_data || strstr(path, "/../") || strstr(path, "/site-packages");
}

static bool starts_with_any(const char *text, const char *const *prefixes)
{
    while (*prefixes && !starts_with(text, *prefixes))
        prefixes++;
    return *prefixes != NULL;
}

/* A preloaded module may have read any. */
static bool was_read_at_start(const struct runner *runner, const char *variable)
{
    return runner->has_preloads || starts_with_any(variable, start_up_variables) ||
           starts_with_any(variable, runner->kind->start_up_variables);
}

static bool contains(const struct text_list *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], text) == 0)
            return true;
    return false;
}

/* Whether `other` has each variable of `list` that matters. */
static bool covers(const struct runner *runner, const struct text_list *other,
                   const struct text_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        if (was_read_at_start(runner, list->items[i]) && !contains(other, list->items[i]))
            return false;
    return true;
}

static bool are_equal(const struct text_list *first, const struct text_list *second)
{
    if (first->count != second->count)
        return false;
    for (size_t i = 0; i < first->count; i++)
        if (strcmp(first->items[i], second->items[i]) != 0)
            return false;
    return true;
}

static size_t packed_size(const struct text_list *list)
{
    size_t size = 0;
    for (size_t i = 0; i < list->count; i++)
        size += strlen(list->items[i]) + 1;
    return size;
}

static char *pack(char *out, const struct text_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        out = mempcpy(out, list->items[i], strlen(list->items[i]) + 1);
    return out;
}

bool runner_can_serve(const struct runner *runner, const struct job_command *command,
                      const struct frame_start *start)
{
    const uint32_t needs_own_process = START_READ_ONLY | START_TERMINAL | START_LARGE_STACK;
    const struct text_list *arguments = &command->arguments;
    const struct text_list *wanted = &command->environment;
    const struct text_list *present = &runner->command.environment;
    return runner->is_waiting && (start->flags & START_USE_RUNNER) &&
           !(start->flags & needs_own_process) && arguments->count >= 2 &&
           strcmp(arguments->items[0], runner->kind->command[0]) == 0 &&
           arguments->items[1][0] != '-' &&
           strcmp(command->workdir, runner->command.workdir) == 0 &&
           packed_size(arguments) + packed_size(wanted) <= MAX_HANDED_OVER &&
           covers(runner, present, wanted) && covers(runner, wanted, present);
}

int runner_hand_over(struct runner *runner, const struct job_command *command, int input_fd,
                     struct error *error)
{
    struct handover header = {
        .argument_count = (uint32_t)command->arguments.count,
        .argument_bytes = (uint32_t)packed_size(&command->arguments),
        .variable_count = (uint32_t)command->environment.count,
        .variable_bytes = (uint32_t)packed_size(&command->environment),
        .environment_changed = !are_equal(&command->environment, &runner->command.environment),
    };
    size_t size = sizeof header + header.argument_bytes + header.variable_bytes;
    AUTO_FREE char *message = malloc(size);
    if (!message)
        return fail(error, ENOMEM, "no memory for the job's arguments");
    pack(pack(mempcpy(message, &header, sizeof header), &command->arguments),
         &command->environment);
    /* A memory limit below what the runner holds has killed it, and that is the job's verdict. */
    size_t sent = input_fd < 0 ? 0 : sizeof header;
    int status = input_fd < 0 ? 0 : send_with_fds(runner->socket, message, sent, &input_fd, 1);
    status = status ?: write_all(runner->socket, message + sent, size - sent);
    if (status < 0 && status != -EPIPE && status != -ECONNRESET)
        return fail_errno(error, "cannot hand the job to the runner");
    return 0;
}

uint64_t runner_unused_bytes(const struct runner *runner)
{
    return runner->is_waiting ? MIN(read_unused_bytes(runner), runner->loaded_bytes) : 0;
}

void runner_close(struct runner *runner)
{
    if (!runner->kind)
        return;
    close_fd(&runner->socket);
    close_fd(&runner->unused_fd);
    if (runner->kind->script_path)
        unlink(runner->kind->script_path);
    command_clear(&runner->command);
    *runner = (struct runner){0};
}
