#include "guest/init/input_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "guest/init/stream.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

/* gVisor has no O_TMPFILE. Any user may open /dev/stdin. */
static int create_on_disk(void)
{
    char path[] = "/tmp/.mayfly-stdin-XXXXXX";
    AUTO_CLOSE int fd = mkostemp(path, O_CLOEXEC);
    return fd < 0 || fchmod(fd, 0444) < 0 || unlink(path) < 0 ? -1 : take_fd(&fd);
}

int input_file_receive(struct channel *channel, const struct frame *frame, struct error *error)
{
    struct frame_input input;
    frame_read(frame, &input, sizeof input);
    AUTO_CLOSE int fd =
        input.size <= INPUT_IN_MEMORY ? memfd_create("stdin", MFD_CLOEXEC) : create_on_disk();
    int status = fd < 0 ? -errno : 0;
    for (uint64_t left = input.size; left > 0 && status == 0;) {
        struct frame data;
        TRY(stream_next(channel, &data));
        if (data.type != FRAME_DATA || data.size > left)
            return -EPROTO;
        status = write_all(fd, data.payload, data.size);
        left -= data.size;
    }
    if ((errno = -status) || lseek(fd, 0, SEEK_SET) < 0)
        return fail_errno(error, "cannot keep the job's stdin on its disk");
    return take_fd(&fd);
}
