#include "mayfly/run/one_file.h"

#include <elf.h>
#include <string.h>
#include <sys/stat.h>

#include "guest/protocol/frames.h"
#include "mayfly/common/text.h"
#include "mayfly/run/lasting.h"
#include "vmm/base/cleanup.h"

static int make_absolute(struct path *absolute, const char *path, struct result *result)
{
    const char *base = path[0] == '/' ? "" : JOB_FOLDER "/";
    return result_blame(result, VERDICT_INVALID,
                        path_format(absolute, &result->message, "%s%s", base, path));
}

static int refuse_folder(const struct path *path, struct result *result)
{
    fail(&result->message, EISDIR, "%s is a folder: name a file in it", escaped(path->text).text);
    return result_blame(result, VERDICT_INVALID, -EISDIR);
}

int one_file_read(const struct job *job, const char *path, const struct job_front *front,
                  struct blob *content, struct result *result)
{
    static const char name[] = "file";
    struct path absolute;
    TRY(make_absolute(&absolute, path, result));
    int is_folder = lasting_has_folder(job, absolute.text, front, result);
    TRY(is_folder);
    if (!is_folder)
        TRY(lasting_get(job, absolute.text, true, name, front, result));
    /* It may have become a folder in between. */
    if (result->files.count != 1 || strcmp(result->files.items[0].path, name) != 0)
        return refuse_folder(&absolute, result);
    *content = blob_share(&result->files.items[0].captured);
    return 0;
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

static mode_t choose_mode(const struct bytes *content, struct file_mode mode)
{
    if (mode.is_given)
        return mode.bits | ENTRY_SETS_MODE;
    return bytes_start_with(content, "#!") || bytes_start_with(content, ELFMAG) ? 0755 : 0644;
}

int one_file_write(const struct job *job, const char *path, const struct bytes *content,
                   struct file_mode mode, const struct job_front *front, struct result *result)
{
    struct path absolute;
    TRY(make_absolute(&absolute, path, result));
    if (absolute.text[strlen(absolute.text) - 1] == '/')
        return refuse_folder(&absolute, result);
    struct listed_file file = {
        .path = absolute.text, .content = *content, .mode = choose_mode(content, mode)};
    struct job borrowed = *job;
    borrowed.inputs = (struct file_list){.items = &file, .count = 1};
    return lasting_put(&borrowed, front, result);
}
