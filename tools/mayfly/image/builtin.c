#include "mayfly/image/builtin.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sodium/crypto_generichash.h>
#include <sodium/utils.h>
#include <string.h>
#include <sys/wait.h>

#include "mayfly/common/program.h"
#include "mayfly/common/text.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/host.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define RECIPE_SUFFIX ".recipe"
#define BUILD_POLL_MS 100

static bool library_has(const struct places *places, const char *folder, const char *name,
                        const char *suffix)
{
    struct path path;
    struct error unused;
    return path_format(&path, &unused, "%s/%s/%s%s", places->library.text, folder, name, suffix) ==
               0 &&
           access(path.text, F_OK) == 0;
}

bool builtin_exists(const struct places *places, const char *name)
{
    return text_is_name(name) && (library_has(places, "images", name, "/image.json") ||
                                  library_has(places, "rootfs", name, RECIPE_SUFFIX));
}

bool builtin_is_reserved(const struct places *places, const char *name)
{
    static const char *const reserved[] = {"python", "node", "gcc"};
    for (size_t i = 0; i < ARRAY_LENGTH(reserved); i++)
        if (strcmp(name, reserved[i]) == 0)
            return builtin_exists(places, name);
    return false;
}

int builtin_list(struct texts *names, const struct places *places, struct error *error)
{
    struct path folder;
    struct dirent **entries = NULL;
    TRY(path_format(&folder, error, "%s/rootfs", places->library.text));
    int count = scandir(folder.text, &entries, NULL, alphasort), status = 0;
    for (int i = 0; i < count; i++) {
        char *suffix = strrchr(entries[i]->d_name, '.');
        if (suffix && strcmp(suffix, RECIPE_SUFFIX) == 0) {
            *suffix = '\0';
            status = status ?: texts_add(names, entries[i]->d_name);
        }
        free(entries[i]);
    }
    free(entries);
    return status < 0 ? fail(error, ENOMEM, "out of memory") : 0;
}

/* The same folder as that of tools/cached. */
int builtin_find_cache(struct path *cache, struct error *error)
{
    const char *chosen = getenv("MAYFLY_CACHE") ?: "", *xdg = getenv("XDG_CACHE_HOME") ?: "";
    const char *home = getenv("HOME") ?: "";
    if (chosen[0])
        return path_format(cache, error, "%s", chosen);
    if (xdg[0] || home[0])
        return path_format(cache, error, "%s%s/mayfly", xdg[0] ? xdg : home,
                           xdg[0] ? "" : "/.cache");
    return fail(error, EINVAL, "there is no folder to keep images in: set MAYFLY_CACHE or HOME");
}

/* A link to the cache's entry, named after the recipe, spares each job the start of tools/cached.
 */
static int find_shortcut(struct path *shortcut, const struct places *places, const char *name,
                         struct error *error)
{
    struct path path;
    CLEANUP(bytes_free) struct bytes inputs = {0};
    const char *const parts[] = {name, "build", "base.sh", "packages.sh", "parts.sh", "release"};
    for (size_t i = 0; i < ARRAY_LENGTH(parts); i++) {
        TRY(path_format(&path, error, "%s/rootfs/%s%s", places->library.text, parts[i],
                        i == 0 ? RECIPE_SUFFIX : ""));
        AUTO_CLOSE int fd = open(path.text, O_RDONLY | O_CLOEXEC);
        if (fd < 0 || bytes_read(&inputs, fd, MIB) < 0)
            return fail(error, EIO, "cannot read %s: run `make`, or install Mayfly again",
                        path.text);
    }
    unsigned char digest[16];
    char key[2 * sizeof digest + 1];
    crypto_generichash(digest, sizeof digest, (unsigned char *)inputs.data, inputs.size, NULL, 0);
    sodium_bin2hex(key, sizeof key, digest, sizeof digest);
    TRY(builtin_find_cache(&path, error));
    return path_format(shortcut, error, "%s/image-%s-%s-" OCI_ARCHITECTURE ".link", path.text, name,
                       key);
}

/* Only an installation from `make dist` has the file that names its archive. */
static bool find_archive_name(const struct places *places, char name[static NAME_MAX])
{
    struct path path;
    struct error unused;
    if (path_format(&path, &unused, "%s/archive-name", places->library.text) < 0 ||
        read_small_file(AT_FDCWD, path.text, name, NAME_MAX) < 0)
        return false;
    *strchrnul(name, '\n') = '\0';
    return true;
}

int builtin_find(struct image *image, const struct places *places, const char *name,
                 struct error *error)
{
    struct path folder;
    TRY(path_format(&folder, error, "%s/images/%s", places->library.text, name));
    char archive[NAME_MAX];
    if (library_has(places, "images", name, "/image.json") || find_archive_name(places, archive))
        return image_load(image, folder.text, error);
    TRY(find_shortcut(&folder, places, name, error));
    AUTO_FREE char *entry = realpath(folder.text, NULL);
    return image_load(image, entry ?: folder.text, error);
}

static bool is_asked_to_stop(void)
{
    sigset_t pending;
    return sigpending(&pending) == 0 &&
           (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) ||
            sigismember(&pending, SIGHUP));
}

int builtin_build(const struct places *places, const char *name, struct error *error)
{
    char archive[NAME_MAX];
    if (find_archive_name(places, archive))
        return fail(error, ENOPKG,
                    "the %s image is not installed: unpack %s-image-%s.tar.zst, from `make dist`, "
                    "in the same place as %s.tar.zst, so that it fills %s/images/%s",
                    name, archive, name, archive, places->library.text, name);
    struct path script, shortcut;
    TRY(path_format(&script, error, "%s/rootfs/provide", places->library.text));
    TRY(find_shortcut(&shortcut, places, name, error));
    pid_t pid;
    int status = program_start((const char *[]){script.text, name, shortcut.text, NULL},
                               STDERR_FILENO, -1, &pid);
    if (status < 0)
        return fail(error, ENOPKG, "cannot run %s: %s", script.text, strerror(-status));
    bool stopped = false;
    while (waitpid(pid, &status, WNOHANG) == 0) {
        if (!stopped && is_asked_to_stop())
            stopped = kill(pid, SIGTERM) == 0;
        poll(NULL, 0, BUILD_POLL_MS);
    }
    if (stopped)
        return fail(error, ECANCELED, "cancelled while the %s image was being built", name);
    if (status != 0)
        return fail(error, ENOPKG, "cannot build the %s image: the lines above say why", name);
    return 0;
}
