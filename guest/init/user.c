#include "guest/init/user.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "vmm/base/cleanup.h"

/* Somewhere that any user can write. */
#define FALLBACK_HOME "/tmp"

static void close_file(FILE **file)
{
    if (*file)
        fclose(*file);
}

/* An image or a job could put a pipe or a device there, which might never end. */
static FILE *open_list(const char *path)
{
    struct stat status;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    bool is_file = fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
    FILE *file = is_file ? fdopen(fd, "r") : NULL;
    if (file)
        take_fd(&fd);
    return file;
}

static bool parse_id(const char *text, unsigned *id)
{
    if (text[0] == '\0' || text[strspn(text, "0123456789")] != '\0')
        return false;
    unsigned long long value = strtoull(text, NULL, 10);
    *id = (unsigned)value;
    return value < UINT32_MAX;
}

/* getpwnam would load the image's NSS modules into the agent. The result lasts until the next call.
 */
static const struct passwd *find_account(const char *name)
{
    uid_t uid;
    bool numeric = parse_id(name, &uid);
    CLEANUP(close_file) FILE *file = open_list("/etc/passwd");
    for (const struct passwd *entry; file && (entry = fgetpwent(file));)
        if (numeric ? entry->pw_uid == uid : strcmp(entry->pw_name, name) == 0)
            return entry;
    return NULL;
}

static bool find_group(const char *name, gid_t *gid)
{
    if (parse_id(name, gid))
        return true;
    CLEANUP(close_file) FILE *file = open_list("/etc/group");
    for (const struct group *entry; file && (entry = fgetgrent(file));) {
        if (strcmp(entry->gr_name, name) == 0) {
            *gid = entry->gr_gid;
            return true;
        }
    }
    return false;
}

static void add_memberships(struct user *user, const char *name)
{
    CLEANUP(close_file) FILE *file = open_list("/etc/group");
    for (const struct group *entry; file && (entry = fgetgrent(file));)
        for (char **member = entry->gr_mem; *member; member++)
            if (strcmp(*member, name) == 0 && entry->gr_gid != user->gid &&
                user->group_count < USER_MAX_GROUPS)
                user->groups[user->group_count++] = entry->gr_gid;
}

int user_look_up(struct user *user, const char *spec, struct error *error)
{
    struct user found = {.home = FALLBACK_HOME, .group_count = 1};
    char name[USER_MAX_SPEC];
    snprintf(found.spec, sizeof found.spec, "%s", spec);
    snprintf(name, sizeof name, "%s", spec);
    char *group = strchr(name, ':');
    if (group)
        *group++ = '\0';

    const struct passwd *account = find_account(name);
    /* The policy knows root by its spelling, and any job can put a file at /etc/passwd. */
    if (account && account->pw_uid == 0 && strcmp(name, "root") != 0 && !parse_id(name, &found.uid))
        return fail(error, EPERM, "the user '%s' has uid 0; ask for root by that name", name);
    if (account) {
        found.uid = account->pw_uid;
        found.gid = account->pw_gid;
        if (account->pw_dir && account->pw_dir[0] != '\0')
            snprintf(found.home, sizeof found.home, "%s", account->pw_dir);
    } else if (strcmp(name, "root") == 0 || parse_id(name, &found.uid)) {
        found.gid = found.uid;
    } else {
        return fail(error, ENOENT, "the image has no user '%s'; name one that it has, or a number",
                    name);
    }

    if (group && !find_group(group, &found.gid))
        return fail(error, ENOENT, "the image has no group '%s'; name one that it has, or a number",
                    group);
    found.groups[0] = found.gid;
    if (account && !group)
        add_memberships(&found, account->pw_name);
    *user = found;
    return 0;
}

struct owner_names user_name_owner(uid_t uid, gid_t gid)
{
    struct owner_names names;
    snprintf(names.user, sizeof names.user, "%u", uid);
    snprintf(names.group, sizeof names.group, "%u", gid);
    const struct passwd *account = find_account(names.user);
    if (account)
        snprintf(names.user, sizeof names.user, "%s", account->pw_name);
    CLEANUP(close_file) FILE *file = open_list("/etc/group");
    const struct group *entry = NULL;
    while (file && (entry = fgetgrent(file)) && entry->gr_gid != gid)
        continue;
    if (entry)
        snprintf(names.group, sizeof names.group, "%s", entry->gr_name);
    return names;
}

int user_become(const struct user *user)
{
    if (setgroups(user->group_count, user->groups) < 0 || setgid(user->gid) < 0 ||
        setuid(user->uid) < 0)
        return -errno;
    return 0;
}

/* The effective ids, since gVisor has no setfsuid. */
int user_borrow_file_rights(const struct user *user)
{
    if (user->is_alias || (setgroups(user->group_count, user->groups) == 0 &&
                           setegid(user->gid) == 0 && seteuid(user->uid) == 0))
        return 0;
    int status = -errno;
    user_return_file_rights();
    return status;
}

void user_return_file_rights(void)
{
    /* The real ids never changed, so this cannot be refused. */
    if (seteuid(getuid()) < 0 || setegid(getgid()) < 0)
        abort();
}
