/* A 16550A serial port that only sends, and is always ready to. It has a lock of its own. */
#pragma once

#include "vmm/common/state.h"
#include "vmm/devices/console.h"

struct serial {
    struct console *console;
    int interrupt_fd;

    pthread_mutex_t lock; /* guards what follows */
    uint8_t interrupt_enable;
    uint8_t line_control;
    uint8_t modem_control;
    uint8_t scratch;
    uint8_t divisor[2];
    bool fifo_enabled;
    bool empty_interrupt_pending;
};

int serial_open(struct serial *serial, struct console *console, struct error *error);
void serial_close(struct serial *serial);

uint8_t serial_read(struct serial *serial, unsigned offset);
void serial_write(struct serial *serial, unsigned offset, uint8_t value);

void serial_save(struct serial *serial, struct state_writer *writer);
void serial_restore(struct serial *serial, struct state_reader *reader);
