#include "mayfly/run/one_file.h"

#include <string.h>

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
        TRY(lasting_get(job, absolute.text, name, front, result));
    /* It may have become a folder in between. */
    if (result->files.count != 1 || strcmp(result->files.items[0].path, name) != 0)
        return refuse_folder(&absolute, result);
    *content = blob_share(&result->files.items[0].captured);
    return 0;
}

int one_file_write(const struct job *job, const char *path, const struct bytes *content,
                   const struct job_front *front, struct result *result)
{
    struct path absolute;
    TRY(make_absolute(&absolute, path, result));
    if (absolute.text[strlen(absolute.text) - 1] == '/')
        return refuse_folder(&absolute, result);
    /* As with a JSON job's files, nobody can say whether it is a program. */
    struct listed_file file = {.path = absolute.text, .content = *content, .mode = 0755};
    struct job borrowed = *job;
    borrowed.inputs = (struct file_list){.items = &file, .count = 1};
    return lasting_put(&borrowed, front, result);
}
