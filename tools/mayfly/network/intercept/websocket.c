#include "mayfly/network/intercept/websocket.h"

#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"

#define FINAL_BIT 0x80
#define EXTENSION_BITS 0x70
#define CONTROL_BIT 0x08
#define MASK_BIT 0x80
#define LENGTH_IN_TWO_BYTES 126
#define LENGTH_IN_EIGHT_BYTES 127
#define MAX_WAITING_BYTES (512 << 10)

/* Returns the size of the header, or 0 if it is not whole yet. */
static int read_header(const uint8_t *data, size_t size, uint64_t *length)
{
    if (size < 2)
        return 0;
    if ((data[0] & EXTENSION_BITS) || (data[1] & MASK_BIT) ||
        ((data[0] & CONTROL_BIT) && data[1] >= LENGTH_IN_TWO_BYTES))
        return -EPROTO;
    size_t extra = data[1] == LENGTH_IN_TWO_BYTES ? 2 : data[1] == LENGTH_IN_EIGHT_BYTES ? 8 : 0;
    if (size < 2 + extra)
        return 0;
    *length = extra ? 0 : data[1];
    for (size_t i = 0; i < extra; i++)
        *length = *length << 8 | data[2 + i];
    return (int)(2 + extra);
}

static int check(struct redactor *redactor, const char *data, size_t size, bool is_last)
{
    CLEANUP(bytes_free) struct bytes unused = {0};
    int found = redactor_run(redactor, data, size, is_last, &unused);
    return found > 0 ? -EPERM : found;
}

/* It can come between two frames of a message, and is no part of that. */
static int check_control_frame(const struct redactor *redactor, const char *data, size_t size)
{
    struct redactor apart = {.redactions = redactor->redactions};
    int status = check(&apart, data, size, true);
    bytes_free(&apart.held);
    return status;
}

/* Returns how much of the input makes up the next piece, or 0 if that is not whole yet. */
static ssize_t check_next(struct websocket_scan *scan, struct redactor *redactor, const char *data,
                          size_t size)
{
    if (scan->payload_left > 0) {
        size = MIN(size, scan->payload_left);
        scan->payload_left -= size;
        return check(redactor, data, size, scan->ends_message && !scan->payload_left)
                   ?: (ssize_t)size;
    }
    uint64_t length;
    int header = read_header((const uint8_t *)data, size, &length);
    if (header <= 0)
        return header;
    if (data[0] & CONTROL_BIT)
        return size < (size_t)header + length
                   ? 0
                   : check_control_frame(redactor, data + header, length) ?: header + (int)length;
    scan->payload_left = length;
    scan->ends_message = data[0] & FINAL_BIT;
    return check(redactor, "", 0, scan->ends_message && length == 0) ?: header;
}

int websocket_scan(struct websocket_scan *scan, struct redactor *redactor, struct bytes *input,
                   struct bytes *out)
{
    size_t done = 0;
    for (ssize_t size = 1; size > 0 && done < input->size; done += (size_t)size) {
        TRY(size = check_next(scan, redactor, input->data + done, input->size - done));
        TRY(bytes_append(&scan->waiting, input->data + done, (size_t)size));
        if (redactor->held.size == 0)
            TRY(bytes_move(&scan->waiting, out));
    }
    bytes_drop(input, done);
    return scan->waiting.size > MAX_WAITING_BYTES ? -EPROTO : 0;
}
