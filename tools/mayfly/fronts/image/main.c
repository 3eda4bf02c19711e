/* mayfly-image: `mayfly image`, apart so that jobs need not load libarchive. */
#include "mayfly/fronts/image/commands.h"
#include "vmm/base/cleanup.h"

int main(int argc, char **argv)
{
    static const struct command *const parts[] = {
        &image_build_command, &image_import_command, &image_ls_command,
        &image_pull_command,  &image_rm_command,     NULL,
    };
    struct command whole = image_command;
    whole.parts = parts;
    whole.run = command_run_part;
    return command_finish(command_run_handed_over(&whole, argv + MIN(argc, 1)));
}
