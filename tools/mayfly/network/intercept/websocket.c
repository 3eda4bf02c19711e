#include "mayfly/network/intercept/websocket.h"

#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"

#define EXTENSION_BITS 0x70
#define MASK_BIT 0x80
#define LENGTH_IN_TWO_BYTES 126
#define LENGTH_IN_EIGHT_BYTES 127

/* Returns the size of the header, or 0 if it is not whole yet. */
static int read_header(const uint8_t *data, size_t size, uint64_t *length)
{
    if (size < 2)
        return 0;
    if ((data[0] & EXTENSION_BITS) || (data[1] & MASK_BIT))
        return -EPROTO;
    size_t extra = data[1] == LENGTH_IN_TWO_BYTES ? 2 : data[1] == LENGTH_IN_EIGHT_BYTES ? 8 : 0;
    if (size < 2 + extra)
        return 0;
    *length = extra ? 0 : data[1];
    for (size_t i = 0; i < extra; i++)
        *length = *length << 8 | data[2 + i];
    return (int)(2 + extra);
}

static int pass_payload(struct websocket_scan *scan, struct redactor *redactor, const char *data,
                        size_t size, struct bytes *out)
{
    CLEANUP(bytes_free) struct bytes clean = {0};
    scan->payload_left -= size;
    int found = redactor_run(redactor, data, size, scan->payload_left ? HOLD_BLINDLY : HOLD_NOTHING,
                             &clean);
    return found < 0 ? found : found > 0 ? -EPERM : bytes_append(out, clean.data, clean.size);
}

int websocket_scan(struct websocket_scan *scan, struct redactor *redactor, struct bytes *input,
                   struct bytes *out)
{
    size_t done = 0;
    while (done < input->size) {
        const char *at = input->data + done;
        size_t size = MIN(input->size - done, scan->payload_left);
        if (size > 0) {
            TRY(pass_payload(scan, redactor, at, size, out));
            done += size;
            continue;
        }
        int header = read_header((const uint8_t *)at, input->size - done, &scan->payload_left);
        TRY(header);
        if (header == 0)
            break;
        TRY(bytes_append(out, at, (size_t)header));
        done += (size_t)header;
    }
    bytes_drop(input, done);
    return 0;
}
