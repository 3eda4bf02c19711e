/* What the agent does because it has a whole virtual machine to itself. */
#pragma once

#include <stdbool.h>

#include "guest/protocol/frames.h"
#include "vmm/base/error.h"

struct guest_machine {
    unsigned hosted; /* enum hosted_flag. Unless it is 0, there is no VM: see hosted.h */
    int listener;
    int random;
    char balloon[16]; /* the device's name, or empty */
};

int machine_open(struct guest_machine *machine, struct error *error);

/* Takes a waiting stream, or gives -EAGAIN. Only the host's are taken. */
int machine_accept(const struct guest_machine *machine);

/* A clone wakes with its template's clock and random state. This replaces both. */
int machine_refresh(const struct guest_machine *machine, const struct frame_hello *hello,
                    struct error *error);

/* Whether memory that the guest frees goes back to the host. A template turns that off, since the
 * kernel begins by reporting all that is free, which would cost a clone a page for each 4 MiB. */
void machine_report_free_pages(const struct guest_machine *machine, bool on);

/* Writes out what the disk has yet to get. */
void machine_sync(const struct guest_machine *machine);

/* Ends the VM at once. */
_Noreturn void machine_end(void);
