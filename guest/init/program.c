#include "guest/init/program.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <paths.h>
#include <stdio.h>
#include <string.h>

#include "vmm/base/cleanup.h"
#include "vmm/base/host.h"

/* Enough to tell a script from a binary, and no less than an ELF header. */
#define SAMPLE_BYTES 256

static const char *describe_elf(const char *sample)
{
    Elf64_Ehdr header;
    memcpy(&header, sample, sizeof header);
    if (header.e_ident[EI_CLASS] == ELFCLASS32)
        return "it is a 32-bit program, and the sandbox runs only those for " OCI_ARCHITECTURE;
    if (header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_machine != ELF_ARCHITECTURE)
        return "it is for another architecture than " OCI_ARCHITECTURE;
    return header.e_type == ET_REL ? "it is an object file, which has yet to be linked"
                                   : "it is a damaged ELF file";
}

/* Why the kernel has refused the file's format, or NULL if it is a script for the shell. */
static const char *describe_format(const char *path)
{
    char sample[SAMPLE_BYTES + 1] = "";
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : read(fd, sample, SAMPLE_BYTES);
    if (size < 0)
        return "it is no program, and cannot be read as a script";
    if (memcmp(sample, ELFMAG, SELFMAG) == 0)
        return describe_elf(sample);
    if (memcmp(sample, "#!", 2) == 0 && !strchr("\n", sample[2 + strspn(sample + 2, " \t")]))
        return "the interpreter that it names cannot be run";
    /* A script may carry binary data after its first line, as installers do. */
    size_t text = strcspn(sample, "\n");
    return text < (size_t)size && sample[text] == '\0' ? "it is a binary file, but no Linux program"
                                                       : NULL;
}

static void exec_shell(const char *path, const struct job_command *command)
{
    const struct text_list *given = &command->arguments;
    AUTO_FREE const char **arguments = calloc(given->count + 2, sizeof *arguments);
    if (!arguments)
        return;
    arguments[0] = _PATH_BSHELL;
    arguments[1] = path;
    for (size_t i = 1; i < given->count; i++)
        arguments[i + 1] = given->items[i];
    execve(_PATH_BSHELL, (char *const *)arguments, command->environment.items);
}

/* These say that the file is not here, so a search goes on. */
static bool is_absence(int code)
{
    return code == ENOENT || code == ENOTDIR;
}

/* Returns why `path` did not run, as an errno, or 0 once that has been said. */
static int attempt(const char *path, const struct job_command *command, bool *lacks_interpreter)
{
    execve(path, command->arguments.items, command->environment.items);
    if (errno == ENOEXEC) {
        const char *fault = describe_format(path);
        if (fault) {
            dprintf(STDERR_FILENO, "mayfly: cannot run %s: %s: %s\n", command->arguments.items[0],
                    strerror(ENOEXEC), fault);
            return 0;
        }
        exec_shell(path, command);
    }
    int code = errno;
    *lacks_interpreter |= code == ENOENT && access(path, F_OK) == 0;
    return code;
}

/* As in execvp, an empty entry is the working folder, and a file that may not be run is skipped. */
static int search(const struct job_command *command, bool *lacks_interpreter)
{
    int outcome = ENOENT;
    const char *folder = command_variable(command, "PATH") ?: _PATH_DEFPATH;
    for (;;) {
        char path[PATH_MAX];
        const char *end = strchrnul(folder, ':');
        int length = snprintf(path, sizeof path, "%.*s%s%s", (int)(end - folder), folder,
                              end > folder ? "/" : "", command->arguments.items[0]);
        int code = length < PATH_MAX ? attempt(path, command, lacks_interpreter) : ENAMETOOLONG;
        if (code == EACCES)
            outcome = EACCES;
        else if (!is_absence(code))
            return code;
        if (!*end)
            return outcome;
        folder = end + 1;
    }
}

int program_exec(const struct job_command *command)
{
    const char *name = command->arguments.items[0];
    bool lacks_interpreter = false;
    int code = !name[0]            ? ENOENT
               : strchr(name, '/') ? attempt(name, command, &lacks_interpreter)
                                   : search(command, &lacks_interpreter);
    if (code == ENOENT)
        dprintf(STDERR_FILENO, "mayfly: %s: %s\n", name,
                lacks_interpreter ? "the interpreter or loader that it names is not in the image"
                                  : "command not found in the image");
    else if (code != 0)
        dprintf(STDERR_FILENO, "mayfly: cannot run %s: %s\n", name, strerror(code));
    return code == ENOENT ? PROGRAM_NOT_FOUND : PROGRAM_CANNOT_RUN;
}
