/* In the archive of `make dist`, this static program stands in for each program in lib/mayfly/ that
 * needs shared libraries. It starts the real one, dynamic/NAME, under the archive's own loader: a
 * program can name its loader only by an absolute path, and the archive may be anywhere.
 *
 * The process's /proc/self/exe is then the loader, which is in lib/mayfly/ so that places_find()
 * still works. It is started through the link dynamic/names/NAME, which gives `ps` the name. */
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "mayfly/job/result.h"
#include "vmm/base/cleanup.h"

static int give_up_on(const char *path)
{
    fprintf(stderr, "mayfly: cannot start %s: %s; unpack Mayfly's archive again\n", path,
            strerror(errno));
    return EXIT_CODE_MAYFLY;
}

int main(int argc, char **argv)
{
    char self[PATH_MAX] = "", *loader, *program;
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
        return give_up_on("/proc/self/exe");
    const char *name = basename(self), *folder = dirname(self);
    if (asprintf(&loader, "%s/dynamic/names/%s", folder, name) < 0 ||
        asprintf(&program, "%s/dynamic/%s", folder, name) < 0)
        return give_up_on(name);

    /* The loader would split a real path at a colon. It expands $ORIGIN after splitting. */
    char *const first[] = {loader, "--inhibit-cache", "--library-path", "$ORIGIN", program};
    AUTO_FREE char **words = calloc(ARRAY_LENGTH(first) + argc + 1, sizeof *words);
    if (!words)
        return give_up_on(name);
    memcpy(words, first, sizeof first);
    memcpy(words + ARRAY_LENGTH(first), argv + 1, argc * sizeof *words);
    /* What it names was built for the host's libc. */
    unsetenv("LD_PRELOAD");
    execv(loader, words);
    return give_up_on(loader);
}
