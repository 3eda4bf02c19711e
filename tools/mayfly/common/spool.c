#include "mayfly/common/spool.h"

#include <string.h>

#include "mayfly/common/files.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define MAX_IN_MEMORY MIB

static int open_file(struct spool *spool)
{
    struct error unused;
    AUTO_CLOSE int folder = places_open_state(spool->places, SCRATCH_FOLDER, &unused);
    TRY(folder);
    TRY(spool->fd = nameless_file_open(folder));
    spool->has_file = true;
    return 0;
}

int spool_append(struct spool *spool, const void *data, size_t size)
{
    size_t in_memory = MIN(size, MAX_IN_MEMORY - spool->head.size);
    if (in_memory > 0)
        TRY(bytes_append(&spool->head, data, in_memory));
    if (in_memory < size) {
        if (!spool->has_file)
            TRY(open_file(spool));
        TRY(write_all(spool->fd, (const char *)data + in_memory, size - in_memory));
    }
    spool->size += size;
    return 0;
}

int spool_read(const struct spool *spool, uint64_t offset, void *to, size_t size)
{
    size_t done = offset < spool->head.size ? MIN(size, spool->head.size - offset) : 0;
    if (done > 0)
        memcpy(to, spool->head.data + offset, done);
    while (done < size) {
        off_t at = (off_t)(offset + done - spool->head.size);
        ssize_t got = TEMP_FAILURE_RETRY(pread(spool->fd, (char *)to + done, size - done, at));
        if (got <= 0)
            return got < 0 ? -errno : -ENODATA;
        done += (size_t)got;
    }
    return 0;
}

void spool_clear(struct spool *spool)
{
    bytes_free(&spool->head);
    if (spool->has_file)
        close_fd(&spool->fd);
    *spool = (struct spool){.places = spool->places};
}
