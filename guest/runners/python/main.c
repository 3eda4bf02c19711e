/* The warm Python runner: a library that is preloaded into the image's own python3, and takes the
 * place of its main(). Being C, it leaves no frame, module or descriptor for a script to see. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "guest/runners/python/interpreter.h"

typedef int main_function(int argc, char **argv, char **environment);
typedef int start_function(main_function *main, int argc, char **argv, void *init, void *fini,
                           void *loader_fini, void *stack_end);

static int runner_main(int argc, char **argv, char **environment)
{
    (void)environment;
    unsetenv("LD_PRELOAD");
    close(RUNNER_LIBRARY_FD);
    fcntl(RUNNER_SOCKET_FD, F_SETFD, FD_CLOEXEC);

    struct interpreter interpreter;
    struct runner_request request = {0};
    if (!interpreter_warm_up(&interpreter, argc, argv) || !request_await(&request))
        return EXIT_FAILURE;
    if (!request_open_script(&request) || !request_show_in_proc(&request) ||
        !interpreter_adopt(&interpreter, &request))
        request_start_afresh(&request);
    return interpreter_run(&interpreter, &request);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): libc's name for it */
__attribute__((visibility("default"))) start_function __libc_start_main;

int __libc_start_main(main_function *main, int argc, char **argv, void *init, void *fini,
                      void *loader_fini, void *stack_end)
{
    (void)main;
    start_function *start = (start_function *)dlsym(RTLD_NEXT, "__libc_start_main");
    return start(runner_main, argc, argv, init, fini, loader_fini, stack_end);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
