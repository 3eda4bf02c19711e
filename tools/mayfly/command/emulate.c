#include "mayfly/command/emulate.h"

#include <libgen.h>
#include <stdio.h>
#include <string.h>

#include "vmm/api/monitor.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/host.h"

static bool in_rig(void)
{
    return strcmp(getenv("MAYFLY_IN_RIG") ?: "", "1") == 0;
}

static bool linux_shows_virtualization(void)
{
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file)
        return false;
    char word[32];
    bool shown = false;
    while (!shown && fscanf(file, "%31s", word) == 1)
        shown = cpuinfo_may_virtualize(word);
    fclose(file);
    return shown;
}

/* The order matters: without the flag, /dev/kvm is a software back end and must not be opened. */
static bool kvm_works(void)
{
    struct error ignored;
    return linux_shows_virtualization() && monitor_check_host(&ignored) == 0;
}

bool emulate_is_needed(const struct invocation *invocation)
{
    return invocation->emulate && !in_rig() && !kvm_works();
}

bool emulate_is_active(const struct invocation *invocation)
{
    return invocation->emulate && in_rig();
}

int emulate_allow_file(struct texts *writable, const char *file, struct error *error)
{
    /* The rig has a /dev and a /proc of its own, and passes on the standard streams alone. */
    if (!file || strncmp(file, "/dev/std", strlen("/dev/std")) == 0 ||
        strcmp(file, "/dev/null") == 0)
        return 0;
    AUTO_FREE char *whole = realpath(file, NULL) ?: strdup(file);
    if (!whole)
        return fail_errno(error, "cannot keep the path");
    if (strncmp(file, "/dev/fd/", strlen("/dev/fd/")) == 0)
        return fail(error, ENOTSUP, "%s cannot be reached under --emulate: name a file", file);
    return set_appended(writable, dirname(whole), error);
}

static int build_command(struct texts *argv, const struct invocation *invocation,
                         const struct texts *writable, struct error *error)
{
    struct path rig, mayfly;
    TRY(path_format(&rig, error, "%s/rig", invocation->places.library.text));
    TRY(path_format(&mayfly, error, "%s/mayfly", invocation->places.programs.text));
    TRY(set_appended(argv, rig.text, error));
    /* A rig that judged KVM otherwise would start this program again, for ever. */
    TRY(set_appended(argv, "--emulate", error));
    for (size_t i = 0; i < writable->count; i++) {
        TRY(set_appended(argv, "--write", error));
        TRY(set_appended(argv, writable->items[i], error));
    }
    const char *const inside[] = {"--", mayfly.text, "--emulate", invocation->command->name};
    for (size_t i = 0; i < ARRAY_LENGTH(inside); i++)
        TRY(set_appended(argv, inside[i], error));
    for (char **word = invocation->arguments; *word; word++)
        TRY(set_appended(argv, *word, error));
    return 0;
}

int emulate_enter(const struct invocation *invocation, const struct texts *writable,
                  struct error *error)
{
    CLEANUP(texts_free) struct texts argv = {0};
    TRY(build_command(&argv, invocation, writable, error));
    execv(argv.items[0], argv.items);
    /* A script whose interpreter is missing fails as if it were missing itself. */
    if (errno == ENOENT && access(argv.items[0], X_OK) == 0)
        return fail(error, ENOENT, "--emulate needs the host's /usr/bin/python3, which is missing");
    return fail(error, errno, "cannot start %s: %s; run `make`, or install Mayfly again",
                argv.items[0], strerror(errno));
}
