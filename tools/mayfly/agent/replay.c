#include "mayfly/agent/replay.h"

#include <string.h>
#include <sys/stat.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

/* A job that drains an endless pipe must not fill the host's disk. */
#define MAX_INPUT_RECORDED GIB

struct piece_header {
    uint32_t index : 1;
    uint32_t size : 31;
};

void replay_start(struct replay *replay, const struct places *places, int input_fd)
{
    struct stat status;
    bool is_file = input_fd >= 0 && fstat(input_fd, &status) == 0 && S_ISREG(status.st_mode);
    *replay = (struct replay){
        .recording = true,
        .input_start = is_file ? lseek(input_fd, 0, SEEK_CUR) : -1,
        .input.places = places,
        .output.places = places,
    };
}

void replay_record_input(struct replay *replay, const void *data, size_t size)
{
    if (!replay->recording || replay->input_start >= 0 || replay->input_lost)
        return;
    bool fits = size <= MAX_INPUT_RECORDED - replay->input.size;
    replay->input_lost = fits ? -spool_append(&replay->input, data, size) : EOVERFLOW;
    if (replay->input_lost)
        spool_clear(&replay->input);
    replay->input_given = replay->input.size;
}

int replay_record_output(struct replay *replay, int index, const void *data, size_t size)
{
    struct piece_header header = {.index = index, .size = size};
    uint64_t whole = replay->output.size;
    int status = replay->output_lost ? -replay->output_lost
                                     : spool_append(&replay->output, &header, sizeof header);
    if (status == 0)
        status = spool_append(&replay->output, data, size);
    if (status < 0) {
        replay->output.size = whole;
        replay->output_lost = -status;
    }
    return status;
}

int replay_rewind(struct replay *replay, int input_fd, struct error *error)
{
    if (replay->input_lost == EOVERFLOW)
        return fail(error, EOVERFLOW,
                    "it read more than the %s of stdin that is kept: redirect stdin from a file",
                    format_size(MAX_INPUT_RECORDED).text);
    if (replay->input_lost)
        return fail(error, replay->input_lost, "its stdin could not be kept in %s: %s",
                    replay->input.places->state.text, strerror(replay->input_lost));
    if (replay->input_start >= 0) {
        if (lseek(input_fd, replay->input_start, SEEK_SET) < 0)
            return fail_errno(error, "its stdin cannot be read again");
        replay->input_complete = false;
    }
    replay->recording = false;
    replay->input_given = 0;
    spool_clear(&replay->output);
    return 0;
}

bool replay_has_input(const struct replay *replay)
{
    return replay->input_given < replay->input.size;
}

ssize_t replay_take_input(struct replay *replay, void *to, size_t capacity)
{
    size_t size = MIN(capacity, replay->input.size - replay->input_given);
    TRY(spool_read(&replay->input, replay->input_given, to, size));
    replay->input_given += size;
    return (ssize_t)size;
}

ssize_t replay_take_output(struct replay *replay, int *index, void *to)
{
    struct piece_header header;
    if (replay->output_given == replay->output.size)
        return 0;
    TRY(spool_read(&replay->output, replay->output_given, &header, sizeof header));
    TRY(spool_read(&replay->output, replay->output_given + sizeof header, to, header.size));
    replay->output_given += sizeof header + header.size;
    *index = header.index;
    return header.size;
}

void replay_free(struct replay *replay)
{
    spool_clear(&replay->input);
    spool_clear(&replay->output);
}
