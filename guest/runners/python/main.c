/* The warm Python runner: a library that is preloaded into the image's own python3, and takes the
 * place of its main(). Being C, it leaves no frame, module or descriptor for a script to see. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "guest/runners/python/interpreter.h"

typedef int main_function(int argc, char **argv, char **environment);
typedef int start_function(main_function *main, int argc, char **argv, void *init, void *fini,
                           void *loader_fini, void *stack_end);

static int runner_main(int argc, char **argv, char **environment)
{
    (void)environment;
    unsetenv("LD_PRELOAD");

    struct interpreter interpreter;
    struct runner_request request = {0};
    if (!request_begin(&request) || !interpreter_start(&interpreter, argc, argv) ||
        !request_announce_start(&request) ||
        !interpreter_warm_up(&interpreter, request.unused_bytes) || !request_await(&request))
        return EXIT_FAILURE;
    struct script script;
    if (!script_open(&script, request.texts + strlen(request.texts) + 1) ||
        !request_show_in_proc(&request) || !interpreter_adopt(&interpreter, &request, &script))
        request_start_afresh(&request);
    return interpreter_run(&interpreter, &script);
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
