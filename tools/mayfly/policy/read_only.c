#include "mayfly/policy/read_only.h"

#include <string.h>

#include "guest/protocol/frames.h"
#include "mayfly/common/text.h"
#include "vmm/base/cleanup.h"

#define REFUSAL "cannot write %s: give a path under " JOB_FOLDER " or /tmp, with no '..'"

static bool is_writable(const char *path)
{
    bool is_inside = false;
    for (size_t length; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        if (length == 2 && memcmp(path, "..", 2) == 0)
            return false;
        if (is_inside || (length == 1 && path[0] == '.'))
            continue;
        is_inside = length == 3 && (memcmp(path, "job", 3) == 0 || memcmp(path, "tmp", 3) == 0);
        if (!is_inside)
            return false;
    }
    return is_inside;
}

static const struct policy_file *if_imposing(const struct policy_file *file, const struct job *job)
{
    const struct ceilings *ceilings = policy_file_ceilings(file, job->tenant);
    return ceilings && ceilings->max.read_only ? file : NULL;
}

int read_only_confine(const struct policy *policy, bool front_imposes, const struct job *job,
                      struct listed_file **confined, struct result *result)
{
    const struct policy_file *systems = if_imposing(&policy->files[POLICY_SYSTEM], job);
    const struct policy_file *imposing = systems ?: if_imposing(&policy->files[POLICY_USER], job);
    if (job->inputs.count == 0 || (!imposing && !front_imposes))
        return 0;
    if (!(*confined = calloc(job->inputs.count, sizeof **confined)))
        return result_blame(result, VERDICT_ERROR, -ENOMEM);
    for (size_t i = 0; i < job->inputs.count; i++) {
        struct listed_file *file = &(*confined)[i];
        *file = job->inputs.items[i];
        /* Whoever gave it to the front also chose the front's options and the user's policy. */
        if (file->is_default && !systems)
            continue;
        file->mode |= ENTRY_THROUGH_NO_LINK;
        if (is_writable(file->path))
            continue;
        result->os_error = EROFS;
        if (!imposing)
            return result_fail(result, VERDICT_INVALID, REFUSAL, escaped(file->path).text);
        return result_fail(result, VERDICT_DENIED, REFUSAL " (\"read_only\" in %s)",
                           escaped(file->path).text, imposing->path);
    }
    return 0;
}
