#include <errno.h>
#include <stdio.h>

#include "vmm/arch/arch.h"

int boot_write_cmdline(char line[static BOOT_CMDLINE_SIZE], const char *own,
                       const struct boot *boot, struct error *error)
{
    /* The user's words go last, since all that follows a "--" among them is for init. */
    int length = snprintf(line, BOOT_CMDLINE_SIZE, "%s%s %s", own,
                          boot->has_console ? " console=ttyS0" : "", boot->cmdline ?: "");
    if (length >= BOOT_CMDLINE_SIZE)
        return fail(error, E2BIG, "--cmdline is too long: shorten it by %d bytes",
                    length - BOOT_CMDLINE_SIZE + 1);
    return 0;
}
