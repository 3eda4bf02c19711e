/* A guest that mostly keeps the rules, and frames of any size from the host. */
#include "tests/fuzz/choices.h"
#include "tests/unit/wire.h"

#define AREA_BYTES (4 * NET_MAX_FRAME)
#define MAX_STEPS 60 /* so that the rings of 256 never wrap onto a chain in flight */

static struct guest guest;
static struct wire wire;
static struct ring rings[2];

static void offer(struct state_reader *input, uint8_t *area)
{
    struct buffer parts[4];
    size_t count = 1 + choose(input, ARRAY_LENGTH(parts)), queue = choose(input, 2);
    for (size_t i = 0; i < count; i++)
        parts[i] =
            (struct buffer){area, (uint32_t)(mostly(input, choose(input, 1600)) % AREA_BYTES),
                            (queue == RECEIVE) != one_in(input, 64)};
    ring_add(&rings[queue], parts, count);
    ring_kick(&rings[queue]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static uint8_t frame[AREA_BYTES];
    struct state_reader *input = &(struct state_reader){.data = data, .size = size};
    guest_begin(&guest);
    wire_begin(&wire, &guest);
    guest_create_devices(&guest);
    uint8_t *area = guest_allocate(&guest, AREA_BYTES);
    driver_start(&guest, NET_SLOT, 0, rings, 2, 256);
    for (int step = 0; step < MAX_STEPS && !input->failed; step++) {
        if (one_in(input, 32))
            driver_start(&guest, NET_SLOT, 0, rings, 2, 256);
        if (one_in(input, 2))
            offer(input, area);
        else
            send(wire.far, frame, choose(input, 2 * NET_MAX_FRAME), 0);
        guest_run(&guest);
        REQUIRE(read(wire.far, frame, sizeof frame) <= NET_MAX_FRAME);
    }
    guest_end(&guest);
    wire_end(&wire);
    return 0;
}
