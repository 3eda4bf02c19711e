#include "mayfly/policy/pinned.h"

#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "mayfly/agent/upload.h"
#include "mayfly/common/files.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

/* More than this goes to a file with no name. */
#define MAX_IN_MEMORY (4 * MIB)

struct pinning {
    struct pinned *pinned;
    const struct places *places;
    struct result *result;
    int cancel_fd;
    int fd;
};

static int fail_to_keep(struct pinning *pinning, int status)
{
    return result_fail(pinning->result, VERDICT_ERROR,
                       "cannot keep a copy of the input files in %s: %s",
                       pinning->places->state.text, strerror(-status));
}

static int add_entry(void *context, const struct upload_entry *entry)
{
    struct pinning *pinning = context;
    struct pinned *pinned = pinning->pinned;
    struct file_list *files = &pinned->files;
    if (files->count == pinned->capacity) {
        struct listed_file *items = reallocarray(files->items, 2 * files->count + 8, sizeof *items);
        if (!items)
            return result_blame(pinning->result, VERDICT_ERROR, -ENOMEM);
        files->items = items;
        pinned->capacity = 2 * files->count + 8;
    }
    struct listed_file *file = &files->items[files->count++];
    *file = (struct listed_file){.path = strdup(entry->path),
                                 .mode = entry->mode,
                                 .content.size = entry->size,
                                 .has_time = entry->has_time,
                                 .modified_ns = entry->modified_ns};
    return result_blame(pinning->result, VERDICT_ERROR, file->path ? 0 : -ENOMEM);
}

static int spill(struct pinning *pinning)
{
    struct bytes *small = &pinning->pinned->small;
    if (poll(&(struct pollfd){.fd = pinning->cancel_fd, .events = POLLIN}, 1, 0) > 0)
        return result_fail(pinning->result, VERDICT_CANCELLED, "the job was cancelled");
    if (pinning->fd < 0) {
        AUTO_CLOSE int folder =
            places_open_state(pinning->places, SCRATCH_FOLDER, &pinning->result->message);
        TRY(result_blame(pinning->result, VERDICT_ERROR, folder));
        pinning->fd = nameless_file_open(folder);
    }
    int status = pinning->fd < 0 ? pinning->fd : write_all(pinning->fd, small->data, small->size);
    small->size = 0;
    return status < 0 ? fail_to_keep(pinning, status) : 0;
}

static int add_data(void *context, const void *data, size_t size)
{
    struct pinning *pinning = context;
    struct pinned *pinned = pinning->pinned;
    pinned->size += size;
    TRY(result_blame(pinning->result, VERDICT_ERROR, bytes_append(&pinned->small, data, size)));
    return pinned->small.size > MAX_IN_MEMORY ? spill(pinning) : 0;
}

static int map_spilled(struct pinning *pinning)
{
    struct pinned *pinned = pinning->pinned;
    TRY(spill(pinning));
    bytes_free(&pinned->small);
    void *mapping = mmap(NULL, pinned->size, PROT_READ, MAP_PRIVATE, pinning->fd, 0);
    if (mapping == MAP_FAILED)
        return fail_to_keep(pinning, -errno);
    pinned->mapping = mapping;
    return 0;
}

int pinned_take(struct pinned *pinned, const struct file_list *inputs, uint64_t max_bytes,
                const struct places *places, int cancel_fd, struct result *result)
{
    struct pinning pinning = {pinned, places, result, cancel_fd, .fd = -1};
    const struct upload_sink sink = {add_entry, add_data, &pinning, result};
    int status = upload_files(&(struct upload){.sink = &sink, .max_bytes = max_bytes}, inputs);
    if (status == 0 && pinning.fd >= 0)
        status = map_spilled(&pinning);
    close_fd(&pinning.fd);
    TRY(status);
    char *next = pinned->mapping ?: pinned->small.data;
    for (size_t i = 0; next && i < pinned->files.count; i++) {
        pinned->files.items[i].content.data = next;
        next += pinned->files.items[i].content.size;
    }
    return 0;
}

void pinned_free(struct pinned *pinned)
{
    for (size_t i = 0; i < pinned->files.count; i++)
        free(pinned->files.items[i].path);
    free(pinned->files.items);
    bytes_free(&pinned->small);
    if (pinned->mapping)
        munmap(pinned->mapping, pinned->size);
    *pinned = (struct pinned){0};
}
