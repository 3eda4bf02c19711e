#include "guest/runners/python/heap.h"

#include <stdint.h>

#include "guest/runners/python/api.h"

/* Of Python's allocator for small objects. With another, this wastes a little time and memory. */
#define SIZE_STEP 16
#define MAX_SMALL_SIZE 512
#define POOL_SIZE 16384
#define MAX_BLOCKS_PER_SIZE 20000

/* Takes blocks until half a pool's worth have come in a row, and gives all but one of those back.
 */
static void close_holes_of(size_t size)
{
    size_t run = 0;
    char *last = NULL;
    for (int i = 0; i < MAX_BLOCKS_PER_SIZE && run * size < POOL_SIZE / 2; i++) {
        char *block = PyObject_Malloc(size);
        if (!block)
            break;
        run = (uintptr_t)block == (uintptr_t)last + size ? run + 1 : 0;
        last = block;
    }
    for (; run > 0; run--, last -= size)
        PyObject_Free(last);
}

void heap_close_holes(void)
{
    for (size_t size = SIZE_STEP; size <= MAX_SMALL_SIZE; size += SIZE_STEP)
        close_holes_of(size);
}
