/* mayfly: finds the command, and hands over to it. */
#include <fcntl.h>
#include <jansson.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "mayfly/common/text.h"
#include "mayfly/common/version.h"
#include "mayfly/fronts/batch/command.h"
#include "mayfly/fronts/cli/commands.h"
#include "mayfly/fronts/mcp/command.h"
#include "mayfly/fronts/report/command.h"
#include "mayfly/job/result.h"
#include "vmm/base/cleanup.h"

static const struct command *const commands[] = {
    &run_command,     &batch_command,  &report_command, &create_command,   &exec_command,
    &cp_command,      &fs_command,     &ps_command,     &logs_command,     &attach_command,
    &send_command,    &kill_command,   &wait_command,   &contexts_command, &pause_command,
    &resume_command,  &extend_command, &rm_command,     &snapshot_command, &snapshots_command,
    &fork_command,    &port_command,   &image_command,  &policy_command,   &approvals_command,
    &approve_command, &deny_command,   &mcp_command,    &serve_command,    &token_command,
    &tenant_command,  &audit_command,  &doctor_command, &gc_command,
};

static void print_help(FILE *to)
{
    fprintf(to, "Run untrusted code in a fresh microVM.\n\n"
                "Usage:\n  mayfly [--emulate] COMMAND [OPTIONS]\n\nCommands:\n");
    for (size_t i = 0; i < ARRAY_LENGTH(commands); i++)
        fprintf(to, "  %-10s %s\n", commands[i]->name, commands[i]->summary);
    fprintf(to, "\nOptions:\n"
                "  --emulate  with no hardware virtualization, run microVMs under emulation\n"
                "  --version  show the version\n"
                "  --help     show this; each command has one too\n"
                "\nExample:\n  mayfly run hello.py\n");
}

static const struct command *find_command(const char *name)
{
    const struct command *nearest = commands[0];
    for (size_t i = 0; i < ARRAY_LENGTH(commands); i++) {
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
        if (text_distance(name, commands[i]->name) < text_distance(name, nearest->name))
            nearest = commands[i];
    }
    if (text_distance(name, nearest->name) <= 2 && name[0] != '-')
        say("unknown command '%s': did you mean `mayfly %s`?", name, nearest->name);
    else
        say("unknown %s '%s': see `mayfly --help`", name[0] == '-' ? "option" : "command", name);
    return NULL;
}

/* Were one of these closed, the next file to be opened would take its place. */
static void fill_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            _exit(EXIT_CODE_MAYFLY);
}

static int dispatch(char **words)
{
    static char help[] = "--help";
    struct invocation invocation = {.emulate = strcmp(getenv("MAYFLY_EMULATE") ?: "", "1") == 0};
    for (; *words && strcmp(*words, "--emulate") == 0; words++)
        invocation.emulate = true;
    if (words[0] && words[1] && strcmp(words[0], "help") == 0) {
        words[0] = words[1];
        words[1] = help;
    }
    if (!*words || !strcmp(*words, help) || !strcmp(*words, "-h") || !strcmp(*words, "help")) {
        print_help(*words ? stdout : stderr);
        return *words ? 0 : EXIT_CODE_MAYFLY;
    }
    if (strcmp(*words, "--version") == 0) {
        printf("mayfly " MAYFLY_VERSION "\n");
        return 0;
    }
    invocation.command = find_command(*words);
    if (!invocation.command)
        return EXIT_CODE_MAYFLY;
    invocation.arguments = words + 1;
    struct error error;
    if (places_find(&invocation.places, &error) < 0)
        return give_up(&error);
    if (invocation.command->program)
        return command_hand_over(&invocation);
    return invocation.command->run(&invocation);
}

int main(int argc, char **argv)
{
    fill_standard_streams();
    signal(SIGCHLD, SIG_DFL); /* a caller that ignores it would make children unwaitable */
    json_object_seed(arc4random() | 1);
    return command_finish(dispatch(argv + MIN(argc, 1)));
}
