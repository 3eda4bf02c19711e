/* How a machine ended. Any thread may declare it, and the first to do so is believed. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "vmm/api/monitor.h"
#include "vmm/base/error.h"
#include "vmm/common/loop.h"

#define GUEST_RESET_TEXT "the guest rebooted or panicked"
#define GUEST_HALTED_TEXT "the guest halted or powered off"

struct ending {
    enum monitor_end end; /* these two may be read once ending_has_come */
    struct error cause;
    atomic_bool claimed;
    atomic_bool declared;
    int wake_fd;
    struct loop_watch watch;
};

/* From now on a declaration wakes `loop`. */
int ending_open(struct ending *ending, struct loop *loop, struct error *error);

void ending_declare(struct ending *ending, enum monitor_end end, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

bool ending_has_come(const struct ending *ending);
