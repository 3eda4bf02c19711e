#include "guest/init/stand_ins.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "guest/protocol/frames.h"
#include "vmm/base/cleanup.h"

#define FIRST_ADDRESS (STAND_IN_NETWORK + 0x0101)

struct stand_in_table {
    uint64_t assigned;
    char names[MAX_STAND_INS][sizeof((struct frame_route){0}.host)];
};

int stand_ins_create(void)
{
    return memfd_create("mayfly-names", MFD_CLOEXEC);
}

bool stand_ins_are_in_use(const struct stand_ins *stand_ins)
{
    return lseek(stand_ins->fd, 0, SEEK_END) > 0;
}

static struct stand_in_table *table_of(struct stand_ins *stand_ins)
{
    const size_t size = sizeof *stand_ins->table;
    if (!stand_ins->table && ftruncate(stand_ins->fd, (off_t)size) == 0) {
        void *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, stand_ins->fd, 0);
        stand_ins->table = mapped == MAP_FAILED ? NULL : mapped;
    }
    return stand_ins->table;
}

uint32_t stand_ins_assign(struct stand_ins *stand_ins, const char *name)
{
    struct stand_in_table *table = table_of(stand_ins);
    if (!table)
        return 0;
    for (uint32_t i = 0; i < MIN(table->assigned, MAX_STAND_INS); i++)
        if (strcmp(table->names[i], name) == 0)
            return FIRST_ADDRESS + i;
    uint32_t index = (uint32_t)(table->assigned++ % MAX_STAND_INS);
    snprintf(table->names[index], sizeof table->names[index], "%s", name);
    return FIRST_ADDRESS + index;
}

const char *stand_ins_find(struct stand_ins *stand_ins, uint32_t address)
{
    uint32_t index = address - FIRST_ADDRESS;
    const struct stand_in_table *table = index < MAX_STAND_INS ? table_of(stand_ins) : NULL;
    return table && index < table->assigned ? table->names[index] : NULL;
}
