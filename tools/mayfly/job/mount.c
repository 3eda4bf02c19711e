#include "mayfly/job/mount.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "guest/protocol/frames.h"
#include "guest/protocol/hosted.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

bool path_is_within(const char *path, const char *folder)
{
    size_t length = folder[1] ? strlen(folder) : 0;
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || path[length] == '\0');
}

/* Cuts ":ro" or ":rw" off, and says whether it was the second. */
static bool take_access(char *text)
{
    char *access = strrchr(text, ':');
    bool is_writable = access && strcmp(access, ":rw") == 0;
    if (is_writable || (access && strcmp(access, ":ro") == 0))
        *access = '\0';
    return is_writable;
}

static int tidy(char *path, struct error *error)
{
    if (path[0] != '/')
        return fail(error, EINVAL, "'%s' is not an absolute path", path);
    char *end = path;
    for (char *rest = path, *name; (name = strsep(&rest, "/"));) {
        if (strcmp(name, "..") == 0)
            return fail(error, EINVAL, "write the path without \"..\"");
        if (name[0] && strcmp(name, ".") != 0) {
            *end++ = '/';
            while (*name)
                *end++ = *name++;
        }
    }
    stpcpy(end, end == path ? "/" : "");
    return 0;
}

struct mount mount_of(const char *text)
{
    struct mount mount = {0};
    const char *access = strrchr(text, ':');
    const char *guest = access ? memrchr(text, ':', (size_t)(access - text)) : NULL;
    if (guest) {
        snprintf(mount.host.text, PATH_MAX, "%.*s", (int)(guest - text), text);
        snprintf(mount.guest.text, PATH_MAX, "%.*s", (int)(access - guest - 1), guest + 1);
        mount.is_writable = strcmp(access, ":rw") == 0;
    }
    return mount;
}

static int check_guest(const char *path, const struct texts *others, struct error *error)
{
    static const char out[] = JOB_FOLDER "/out";
    static const char *const closed[] = {"/proc", "/sys", "/dev", out, HOSTED_AGENT_FOLDER};
    bool is_closed = path_is_within(JOB_FOLDER, path) ||
                     path_is_within(HOSTED_AGENT_FOLDER, path) || strcmp(path, "/etc") == 0;
    for (size_t i = 0; i < ARRAY_LENGTH(closed); i++)
        is_closed |= path_is_within(path, closed[i]);
    if (is_closed)
        return fail(error, EINVAL,
                    "the sandbox needs %s for itself: use a folder such as /work, with --workdir",
                    path);
    for (size_t i = 0; i < others->count; i++)
        if (strcmp(mount_of(others->items[i]).guest.text, path) == 0)
            return fail(error, EINVAL, "%s has a mount already", path);
    return others->count < MAX_MOUNTS ? 0 : fail(error, E2BIG, "give at most %d", MAX_MOUNTS);
}

static int compare_guests(const void *one, const void *other)
{
    return strcmp(mount_of(*(char *const *)one).guest.text,
                  mount_of(*(char *const *)other).guest.text);
}

int set_mount(void *field, const char *text, struct error *error)
{
    struct texts *mounts = field;
    struct path words, host, whole;
    TRY(path_format(&words, error, "%s", text));
    bool is_writable = take_access(words.text);
    char *guest = strrchr(words.text, ':');
    if (!guest || guest == words.text || guest[1] != '/')
        return fail(error, EINVAL,
                    "'%s' is not HOSTDIR:GUESTDIR[:ro|:rw], with an absolute GUESTDIR", text);
    *guest++ = '\0';
    TRY(tidy(guest, error) ?: check_guest(guest, mounts, error));
    struct stat status;
    if (!realpath(words.text, host.text) || stat(host.text, &status) < 0)
        return fail_errno(error, "cannot find %s", words.text);
    if (!S_ISDIR(status.st_mode))
        return fail(error, ENOTDIR, "%s is not a folder: copy a file with --in", words.text);
    TRY(path_format(&whole, error, "%s:%s:%s", host.text, guest, is_writable ? "rw" : "ro"));
    TRY(texts_add(mounts, whole.text));
    qsort(mounts->items, mounts->count, sizeof *mounts->items, compare_guests);
    return 0;
}

int mount_read_owner(const char *user, uid_t *uid, gid_t *gid, struct error *error)
{
    uint64_t ids[2] = {0};
    struct path text;
    TRY(path_format(&text, error, "%s", user));
    char *group = text.text, *names[] = {strsep(&group, ":"), NULL};
    names[1] = group ?: names[0];
    for (int i = 0; i < 2; i++)
        if (strcmp(names[i], "root") != 0 &&
            parse_count(names[i], 0, INT32_MAX, &ids[i], error) < 0)
            return fail(error, EINVAL,
                        "--mount needs the ids of the user '%s': give them as --user UID:GID",
                        user);
    *uid = (uid_t)ids[0];
    *gid = (gid_t)ids[1];
    return 0;
}

int set_mount_grant(void *field, const char *text, struct error *error)
{
    struct path folder, whole;
    TRY(path_format(&folder, error, "%s", text));
    bool is_writable = take_access(folder.text);
    TRY(tidy(folder.text, error));
    return path_format(&whole, error, "%s:%s", folder.text, is_writable ? "rw" : "ro")
               ?: texts_add(field, whole.text);
}

bool mount_is_granted(const struct mount *mount, const struct texts *grants)
{
    for (size_t i = 0; i < grants->count; i++) {
        struct path folder;
        snprintf(folder.text, sizeof folder.text, "%s", grants->items[i]);
        if (take_access(folder.text) >= mount->is_writable &&
            path_is_within(mount->host.text, folder.text))
            return true;
    }
    return false;
}

bool mount_holds_way_to(const struct mount *mount, const char *path)
{
    struct path head, real;
    snprintf(head.text, sizeof head.text, "%s%s", path[0] == '/' ? "" : "./", path);
    for (char *slash = head.text; slash;) {
        if (realpath(head.text, real.text) && path_is_within(real.text, mount->host.text))
            return true;
        if ((slash = strrchr(head.text, '/')))
            *slash = '\0';
    }
    return false;
}
