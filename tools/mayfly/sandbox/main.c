/* mayfly-keeper: started by `mayfly create`, with a socket to its creator as stdin. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "mayfly/command/signals.h"
#include "mayfly/sandbox/keeper.h"
#include "mayfly/sandbox/meter.h"

/* Leaves the creator no child to wait for, and takes no signal from its terminal. */
static int detach(void)
{
    pid_t pid = fork();
    if (pid != 0)
        _exit(pid < 0 ? EXIT_CODE_MAYFLY : 0);
    setsid();
    int creator = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3);
    dup2(STDOUT_FILENO, STDIN_FILENO);
    return creator;
}

int main(void)
{
    struct stat input;
    if (fstat(STDIN_FILENO, &input) < 0 || !S_ISSOCK(input.st_mode)) {
        fputs(KEEPER_PROGRAM ": this is not run by hand: use `mayfly create`\n", stderr);
        return EXIT_CODE_MAYFLY;
    }
    int creator = detach();
    struct keeper keeper;
    int status = keeper_start(&keeper, creator);
    int stop_fd = status < 0 ? status : signals_watch(&keeper.result.message);
    /* The creator's folder may be on a file system that someone wants to unmount. */
    if (stop_fd < 0 || chdir("/") < 0 ||
        (wire_send(creator, WIRE_ANSWER, keeper.record.id.text, -1) < 0 && !keeper.has_resumed)) {
        keeper_end(&keeper);
        meter_bill_template(&keeper.template_meter, &keeper.places, keeper.record.setup.tenant);
        wire_send_failure(creator, stop_fd < 0 ? stop_fd : -EIO, &keeper.result);
        return EXIT_CODE_MAYFLY;
    }
    close(creator);
    keeper.keeps_paused_files = false;
    keeper_serve(&keeper, stop_fd);
    return 0;
}
