/* mayfly-runtime: an OCI runtime that gives each container a microVM. See docs/containers.md. */
#include <fcntl.h>
#include <jansson.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "mayfly/common/version.h"
#include "mayfly/fronts/runtime/runtime.h"
#include "stdint.h"
#include "vmm/base/cleanup.h"

#define FIELD(name) offsetof(struct runtime, name)

static const struct command *const commands[] = {
    &runtime_create, &runtime_start,  &runtime_run,      &runtime_exec,   &runtime_state,
    &runtime_list,   &runtime_ps,     &runtime_kill,     &runtime_delete, &runtime_pause,
    &runtime_resume, &runtime_update, &runtime_features,
};

static int set_log_format(void *field, const char *text, struct error *error)
{
    if (strcmp(text, "text") != 0 && strcmp(text, "json") != 0)
        return fail(error, EINVAL, "'%s' is neither text nor json", text);
    return set_text(field, text, error);
}

static const struct setting settings[] = {
    {"root", 0, NULL, "DIR", "where the containers are listed (default: /run/" RUNTIME_NAME ")",
     set_text, FIELD(root)},
    {"log", 0, NULL, "FILE", "add errors to this file", set_text, FIELD(log)},
    {"log-format", 0, NULL, "FORMAT", "text or json", set_log_format, FIELD(log_format)},
    {"home", 0, NULL, "DIR", "Mayfly's state folder (default: $MAYFLY_HOME)", set_text,
     FIELD(home)},
    {"policy", 0, NULL, "FILE", "the policy (default: ~/.config/mayfly/policy.json)", set_text,
     FIELD(policy)},
    {"tenant", 0, NULL, "NAME", "whose containers these are", set_name, FIELD(tenant)},
    {"debug", 0, NULL, NULL, NULL, set_ignored, 0},
    {"systemd-cgroup", 0, NULL, NULL, NULL, set_ignored, 0},
    {"cgroup-manager", 0, NULL, "NAME", NULL, set_ignored, 0},
    {"rootless", 0, NULL, "CHOICE", NULL, set_ignored, 0},
    {0},
};

static int print_help(FILE *to)
{
    fprintf(to, "Run each container of Docker, podman or containerd in a microVM.\n\n"
                "Usage:\n  " RUNTIME_NAME " [OPTIONS] COMMAND [ARG...]\n\nCommands:\n");
    for (size_t i = 0; i < ARRAY_LENGTH(commands); i++)
        fprintf(to, "  %-10s %s\n", commands[i]->name, commands[i]->summary);
    fprintf(to, "\nOptions:\n");
    for (const struct setting *setting = settings; setting->help; setting++)
        fprintf(to, "  --%s %-*s %s\n", setting->option, 18 - (int)strlen(setting->option),
                setting->value_name, setting->help);
    fprintf(to, "  --version             show the version\n"
                "  --help                show this; each command has one too\n"
                "\nExample:\n  podman --runtime \"$(command -v " RUNTIME_NAME
                ")\" run --rm debian uname -r\n");
    return to == stdout ? 0 : EXIT_FAILURE;
}

static int choose_command(struct runtime *runtime, struct operands *operands, struct error *error)
{
    const struct command whole = {.name = "COMMAND",
                                  .parent = RUNTIME_NAME,
                                  .summary = "",
                                  .usage = "[ARG...]",
                                  .example = ""};
    struct invocation outer = {.command = &whole, .arguments = runtime->invocation.arguments};
    int status = runtime_read(&outer, (struct option_group[]){{settings, runtime}, {0}}, operands,
                              1, SIZE_MAX, error);
    if (status != 0)
        return status;
    runtime->invocation.arguments = operands->words.items + 1;
    for (size_t i = 0; i < ARRAY_LENGTH(commands); i++)
        if (strcmp(commands[i]->name, operands->words.items[0]) == 0)
            runtime->invocation.command = commands[i];
    if (!runtime->invocation.command)
        return fail(error, EINVAL, "unknown command '%s': see `" RUNTIME_NAME " --help`",
                    operands->words.items[0]);
    /* A daemon that systemd started has no HOME. */
    if ((runtime->home && setenv("MAYFLY_HOME", runtime->home, 1) < 0) ||
        (geteuid() == 0 && setenv("HOME", "/root", 0) < 0))
        return fail_errno(error, "cannot set a variable");
    return 0;
}

int main(int argc, char **argv)
{
    /* A container's processes outlive this one, and must hold nothing else of the engine's. */
    close_range(STDERR_FILENO + 1, ~0u, 0);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return EXIT_FAILURE;
    signal(SIGCHLD, SIG_DFL);
    if (argc < 2 || !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") ||
        !strcmp(argv[1], "help"))
        return print_help(argc < 2 ? stderr : stdout);
    if (!strcmp(argv[1], "--version") || !strcmp(argv[1], "-v")) {
        printf(RUNTIME_NAME " version " MAYFLY_VERSION "\nspec: " OCI_VERSION "\n");
        return 0;
    }
    static struct runtime runtime;
    CLEANUP(operands_free) struct operands operands = {.last_before_rest = 1};
    struct error error;
    runtime.invocation.arguments = argv + 1;
    int status = choose_command(&runtime, &operands, &error);
    if (status != 0)
        return runtime_finish(&runtime.invocation, status, &error);
    return command_finish(runtime.invocation.command->run(&runtime.invocation));
}
