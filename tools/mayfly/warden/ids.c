#include "mayfly/warden/ids.h"

#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>

#include "guest/protocol/hosted.h"
#include "mayfly/common/program.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

/* Just past the ids that monitors run as. */
#define FIRST_PRIVATE_ID 0x78000000u

struct number {
    char text[24];
};

struct grant {
    struct path program;
    unsigned long first;
};

static void close_file(FILE **file)
{
    if (*file)
        fclose(*file);
}

static struct number number(unsigned long value)
{
    struct number written;
    snprintf(written.text, sizeof written.text, "%lu", value);
    return written;
}

/* The root of a user namespace may have few ids itself. */
static bool has_private_range(const char *map)
{
    char text[4096];
    if (read_small_file(AT_FDCWD, map, text, sizeof text) < 0)
        return false;
    for (char *next = text; strchr(next, ' ');) {
        char *line = next;
        unsigned long first = strtoul(next, &next, 10);
        strtoul(next, &next, 10);
        unsigned long count = strtoul(next, &next, 10);
        if (first <= FIRST_PRIVATE_ID && first + count >= FIRST_PRIVATE_ID + HOSTED_ID_COUNT)
            return true;
        if (next == line)
            break;
    }
    return false;
}

uid_t ids_first_private(void)
{
    bool may = geteuid() == 0 && has_private_range("/proc/self/uid_map") &&
               has_private_range("/proc/self/gid_map");
    return may ? FIRST_PRIVATE_ID : 0;
}

/* A static program cannot ask NSS. */
static bool is_caller(const char *name)
{
    CLEANUP(close_file) FILE *file = fopen("/etc/passwd", "re");
    for (const struct passwd *entry; file && (entry = fgetpwent(file));)
        if (entry->pw_uid == geteuid() && strcmp(entry->pw_name, name) == 0)
            return true;
    return strcmp(name, number(geteuid()).text) == 0;
}

static bool find_grant(struct grant *grant, const char *list, const char *program)
{
    struct error unused;
    CLEANUP(close_file) FILE *file = fopen(list, "re");
    for (char line[256]; file && fgets(line, sizeof line, file);) {
        char *next = strchr(line, ':');
        if (!next)
            continue;
        *next = '\0';
        grant->first = strtoul(next + 1, &next, 10);
        if (*next == ':' && strtoul(next + 1, NULL, 10) >= HOSTED_ID_COUNT - 1 && is_caller(line))
            return program_find(program, "uidmap", &grant->program, &unused) == 0;
    }
    return false;
}

static bool find_grants(struct grant *users, struct grant *groups)
{
    return find_grant(users, "/etc/subuid", "newuidmap") &&
           find_grant(groups, "/etc/subgid", "newgidmap");
}

bool ids_are_plenty(void)
{
    struct grant users, groups;
    return ids_first_private() || find_grants(&users, &groups);
}

static int use_grant(const struct grant *grant, pid_t pid, unsigned own, struct error *error)
{
    struct number target = number((unsigned long)pid), root = number(own);
    struct number first = number(grant->first), count = number(HOSTED_ID_COUNT - 1);
    const char *argv[] = {grant->program.text, target.text, "0", root.text, "1", "1",
                          first.text,          count.text,  NULL};
    return program_run(argv, -1, error);
}

static int write_maps(pid_t pid, uid_t uid, gid_t gid, unsigned count)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", pid);
    AUTO_CLOSE int process = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (process < 0)
        return -errno;
    if (count == 1)
        TRY(write_small_file(process, "setgroups", "deny"));
    TRY(write_small_file(process, "uid_map", "0 %u %u", uid, count));
    return write_small_file(process, "gid_map", "0 %u %u", gid, count);
}

int ids_map(pid_t pid, bool just_one, struct error *error)
{
    uid_t first = ids_first_private();
    struct grant users, groups;
    /* newuidmap is refused where set-id programs are, and then one id has to do. */
    if (!first && !just_one && find_grants(&users, &groups) &&
        use_grant(&users, pid, geteuid(), error) == 0) {
        TRY(use_grant(&groups, pid, getegid(), error));
        return 1;
    }
    int status = first ? write_maps(pid, first, first, HOSTED_ID_COUNT)
                       : write_maps(pid, geteuid(), getegid(), 1);
    if (status < 0)
        return fail(error, -status, "cannot map the sandbox's ids: %s", strerror(-status));
    return first != 0;
}
