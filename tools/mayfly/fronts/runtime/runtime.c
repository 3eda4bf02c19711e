#include "mayfly/fronts/runtime/runtime.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "mayfly/fronts/runtime/state.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

int runtime_read(const struct invocation *invocation, const struct option_group *groups,
                 struct operands *operands, size_t min, size_t max, struct error *error)
{
    int status = options_read(invocation, groups, operands, error);
    if (status == 0 && (operands->words.count < min || operands->words.count > max))
        return fail(error, EINVAL, "usage: " RUNTIME_NAME " %s %.*s", invocation->command->name,
                    (int)strcspn(invocation->command->usage, "\n"), invocation->command->usage);
    return status;
}

void runtime_log(const struct runtime *runtime, const char *level, const char *text)
{
    if (!runtime->log)
        return;
    CLEANUP(bytes_free) struct bytes line = {0};
    json_auto_t *entry = json_pack("{s:s, s:o, s:s}", "level", level, "msg", json_any_string(text),
                                   "time", state_time_now().text);
    if (runtime->log_format && strcmp(runtime->log_format, "json") == 0)
        json_append(&line, entry);
    else
        bytes_append_format(&line, "%s %s: %s", state_time_now().text, level, text);
    AUTO_CLOSE int fd = open(runtime->log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    if (fd >= 0 && bytes_append_text(&line, "\n") == 0)
        write_all(fd, line.data, line.size);
}

int runtime_finish(const struct invocation *invocation, int status, const struct error *error)
{
    if (status >= 0)
        return 0;
    char safe[2 * sizeof error->text];
    text_escape(safe, sizeof safe, error->text, strlen(error->text));
    runtime_log(runtime_of(invocation), "error", safe);
    fprintf(stderr, RUNTIME_NAME ": %s\n", safe);
    return EXIT_FAILURE;
}

int set_ignored(void *field, const char *text, struct error *error)
{
    (void)field, (void)text, (void)error;
    return 0;
}

int set_no_descriptors(void *field, const char *text, struct error *error)
{
    (void)field;
    return strcmp(text, "0") == 0
               ? 0
               : fail(error, ENOTSUP, "a VM cannot be given the host's descriptors");
}
