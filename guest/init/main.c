/* mayfly-init: PID 1 of a guest. It boots, and then serves the host's streams until told to end. */
#include <stdio.h>

#include "guest/init/boot.h"
#include "guest/init/dispatcher.h"
#include "guest/init/hosted.h"

static int boot_and_serve(struct error *error)
{
    struct guest_machine machine;
    TRY(boot_mount_root(error));
    TRY(boot_set_up_system(error));
    TRY(machine_open(&machine, error));
    return dispatcher_run(&machine, error);
}

static int serve_hosted(unsigned flags)
{
    struct guest_machine machine;
    struct error error;
    if (hosted_open(&machine, flags, &error) == 0 && dispatcher_run(&machine, &error) == 0)
        return 0;
    fprintf(stderr, "mayfly-init: %s\n", error.text);
    return 125;
}

int main(int argc, char **argv)
{
    unsigned hosted = hosted_flags(argc, argv);
    if (hosted)
        return serve_hosted(hosted);
    if (!boot_is_expected()) {
        fputs("mayfly-init: this runs only as the first process of a guest; use `mayfly run`\n",
              stderr);
        return 125;
    }
    struct error error;
    if (boot_and_serve(&error) < 0)
        fprintf(stderr, "mayfly-init: %s\n", error.text);
    machine_end();
}
