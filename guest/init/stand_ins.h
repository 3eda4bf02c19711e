/* The loopback addresses that stand in for allowed names. The table is a file in memory that PID 1
 * holds, so an address that a program has cached means the same name in a fork. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define STAND_IN_NETWORK 0x7f4d0000 /* 127.77.0.0, which holds GUEST_PROXY_ADDRESS too */
#define STAND_IN_PREFIX_BITS 16

/* Past this many names, the oldest gives up its address. */
#define MAX_STAND_INS 8192

/* Starts as `{.fd = file}`, which it borrows. One process at a time may use the file. */
struct stand_ins {
    int fd;
    struct stand_in_table *table;
};

/* Returns the file, which is empty. */
int stand_ins_create(void);

bool stand_ins_are_in_use(const struct stand_ins *stand_ins);

/* The name's address, in the host's byte order, or 0 if memory ran out. */
uint32_t stand_ins_assign(struct stand_ins *stand_ins, const char *name);

/* The name that has this address, or NULL. */
const char *stand_ins_find(struct stand_ins *stand_ins, uint32_t address);
