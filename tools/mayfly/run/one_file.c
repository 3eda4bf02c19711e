#include "mayfly/run/one_file.h"

#include <elf.h>
#include <string.h>
#include <sys/stat.h>

#include "guest/protocol/frames.h"
#include "mayfly/common/text.h"
#include "mayfly/run/file_reader.h"
#include "mayfly/run/files.h"
#include "mayfly/run/lasting.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

int one_file_read(const struct job *job, const char *path, struct sink sink, uint64_t max_bytes,
                  const struct job_front *front, struct result *result)
{
    CLEANUP(file_reader_close) struct file_reader reader = FILE_READER_NONE;
    TRY(file_reader_open(&reader, job, path, ENTRY_FILE, front, result));
    if (reader.left > max_bytes)
        return result_fail(result, VERDICT_OUTPUT_LIMIT,
                           "%s passes the cap of %s: copy it in parts", escaped(path).text,
                           format_size(max_bytes).text);
    const void *data;
    ssize_t size;
    while ((size = file_reader_read(&reader, &data)) > 0) {
        int status = sink_write(sink, data, (size_t)size);
        if (status < 0)
            return result_fail(result, VERDICT_ERROR, "cannot pass the file on: %s",
                               strerror(-status));
    }
    return (int)size;
}

int set_file_mode(void *field, const char *text, struct error *error)
{
    unsigned long bits = strtoul(text, NULL, 8);
    if (!text[0] || text[strspn(text, "01234567")] || bits > ACCESSPERMS)
        return fail(error, EINVAL, "'%s' is not a mode: give octal digits up to 777, such as 644",
                    escaped(text).text);
    *(struct file_mode *)field = (struct file_mode){true, (mode_t)bits};
    return 0;
}

mode_t one_file_usual_mode(const struct bytes *content)
{
    return bytes_start_with(content, "#!") || bytes_start_with(content, ELFMAG) ? 0755 : 0644;
}

int one_file_write(const struct job *job, const char *path, const struct bytes *content,
                   struct file_mode mode, const struct job_front *front, struct result *result)
{
    struct path absolute;
    TRY(files_make_absolute(&absolute, JOB_FOLDER, path, result));
    if (!path[0] || path[strlen(path) - 1] == '/') {
        result->os_error = EISDIR;
        return result_fail(result, VERDICT_INVALID, "%s is a folder: name a file in it",
                           escaped(absolute.text).text);
    }
    struct listed_file file = {.path = absolute.text,
                               .content = *content,
                               .mode = mode.is_given ? mode.bits | ENTRY_SETS_MODE
                                                     : one_file_usual_mode(content)};
    struct job borrowed = *job;
    borrowed.inputs = (struct file_list){.items = &file, .count = 1};
    return lasting_put(&borrowed, front, result);
}
