/* A guest and a file server that both mostly keep the rules. */
#include "tests/fuzz/choices.h"
#include "tests/unit/file_server.h"

#define AREA_BYTES (2 * MIB)
#define MAX_STEPS 60 /* so that the rings of 256 never wrap onto a chain in flight */

static struct guest guest;
static struct file_server server;
static struct ring rings[2];

static void ask(struct state_reader *input, uint8_t *area)
{
    struct buffer parts[4];
    size_t count = 1 + choose(input, ARRAY_LENGTH(parts)), readable = 1 + choose(input, 2);
    for (size_t i = 0; i < count; i++)
        parts[i] = (struct buffer){area, (uint32_t)(mostly(input, choose(input, 200)) % AREA_BYTES),
                                   i >= readable};
    struct ring *ring = &rings[choose(input, 2)];
    ring_add(ring, parts, count);
    ring_kick(ring);
}

static void answer(struct state_reader *input)
{
    int head = file_server_take(&server);
    uint32_t room = server.queue->requests.descriptors[(unsigned)(head + 1) % FILE_QUEUE_SIZE].len;
    if (head >= 0 || one_in(input, 16))
        file_server_reply(&server, (uint32_t)mostly(input, (uint64_t)head),
                          (uint32_t)mostly(input, room));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct state_reader *input = &(struct state_reader){.data = data, .size = size};
    guest_begin(&guest);
    file_server_begin(&server, &guest);
    guest_create_devices(&guest);
    uint8_t *area = guest_allocate(&guest, AREA_BYTES);
    driver_start(&guest, FS_SLOT, 0, rings, 2, 256);
    for (int step = 0; step < MAX_STEPS && !input->failed; step++) {
        if (one_in(input, 32))
            driver_start(&guest, FS_SLOT, 0, rings, 2, 256);
        if (one_in(input, 32))
            ((uint8_t *)server.queue)[choose(input, sizeof(struct file_ring))] ^= 0xff;
        if (one_in(input, 2))
            ask(input, area);
        else
            answer(input);
        guest_run(&guest);
    }
    guest_end(&guest);
    file_server_end(&server);
    return 0;
}
