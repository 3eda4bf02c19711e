#include "mayfly/common/spool.h"

#include <string.h>

#include "mayfly/common/files.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define MAX_IN_MEMORY MIB

static int move_to_file(struct spool *spool)
{
    struct error unused;
    AUTO_CLOSE int folder = places_open_state(spool->places, SCRATCH_FOLDER, &unused);
    TRY(folder);
    AUTO_CLOSE int fd = nameless_file_open(folder);
    TRY(fd);
    TRY(write_all(fd, spool->head.data, spool->head.size));
    bytes_free(&spool->head);
    spool->fd = take_fd(&fd);
    spool->has_file = true;
    return 0;
}

int spool_append(struct spool *spool, const void *data, size_t size)
{
    if (!spool->has_file && size > (spool->max_in_memory ?: MAX_IN_MEMORY) - spool->head.size)
        TRY(move_to_file(spool));
    TRY(spool->has_file ? write_all(spool->fd, data, size)
                        : bytes_append(&spool->head, data, size));
    spool->size += size;
    return 0;
}

int spool_read(const struct spool *spool, uint64_t offset, void *to, size_t size)
{
    if (!spool->has_file && size > 0)
        memcpy(to, spool->head.data + offset, size);
    for (size_t done = 0; spool->has_file && done < size;) {
        off_t at = (off_t)(offset + done);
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
    *spool = (struct spool){.places = spool->places, .max_in_memory = spool->max_in_memory};
}
