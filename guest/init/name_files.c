#include "guest/init/name_files.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "guest/init/system_file.h"
#include "guest/protocol/frames.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"
#include "vmm/base/io.h"

#define HOSTS_FROM_DNS "hosts: files dns"

/* Nothing listens there, so a lookup fails at once. */
#define RESOLVER_SETTINGS "nameserver 127.0.0.1\n"

static const struct {
    const char *name;
    const char *line;
} own_names[] = {
    {"localhost", "127.0.0.1\tlocalhost\n"},
    {HOST_NAME, HOST_ADDRESS "\t" HOST_NAME "\n"},
    {"ip6-localhost", "::1\tlocalhost ip6-localhost ip6-loopback\n"},
};

/* Whether a line gives `name` an address on the IPv4 loopback, or if not `is_v4`, any address. */
static bool lists_name(const char *hosts, const char *name, bool is_v4)
{
    size_t length = strlen(name);
    for (const char *line = hosts; *line; line = strchrnul(line, '\n')) {
        line += strspn(line, " \t\r\n");
        const char *end = line + strcspn(line, "#\n");
        if (is_v4 && strncmp(line, "127.", 4) != 0)
            continue;
        for (const char *at = line; (at = memmem(at, (size_t)(end - at), name, length)); at++)
            if (at > line && strchr(" \t", at[-1]) && strchr(" \t\r\n#", at[length]))
                return true;
    }
    return false;
}

static void provide_hosts(void)
{
    AUTO_FREE char *old = system_file_read("/etc/hosts");
    bool is_readable = old != NULL;
    old = old ?: system_file_read_private("/etc/hosts");
    char missing[128] = "";
    char *end = missing;
    for (size_t i = 0; i < ARRAY_LENGTH(own_names); i++)
        if (!lists_name(old ?: "", own_names[i].name, own_names[i].line[0] != ':'))
            end = stpcpy(end, own_names[i].line);
    if (!missing[0] && is_readable)
        return;
    AUTO_CLOSE int fd = system_file_replace("/etc/hosts");
    if (fd >= 0 && write_all(fd, missing, strlen(missing)) == 0 && old)
        write_all(fd, old, strlen(old));
}

static int provide_mount_table(void)
{
    struct stat status;
    if (lstat("/etc/mtab", &status) == 0 && S_ISLNK(status.st_mode))
        return 0;
    unlink("/etc/mtab");
    return symlink("/proc/self/mounts", "/etc/mtab");
}

void name_files_provide(void)
{
    mkdir("/etc", 0755);
    provide_hosts();
    AUTO_FREE char *name = system_file_read("/etc/hostname");
    if (!name || strcmp(name, HOST_NAME "\n") != 0)
        system_file_write("/etc/hostname", HOST_NAME "\n");
    AUTO_FREE char *resolver = system_file_read("/etc/resolv.conf");
    if (!resolver || !resolver[0])
        system_file_write("/etc/resolv.conf", RESOLVER_SETTINGS);
    provide_mount_table();
}

/* With no such file or line, a C library asks the name server anyway. */
static int look_hosts_up_in_dns(void)
{
    AUTO_FREE char *old = system_file_read("/etc/nsswitch.conf");
    const char *line = old ?: "";
    while (*(line += strspn(line, " \t\r\n")) && strncmp(line, "hosts:", strlen("hosts:")) != 0)
        line = strchrnul(line, '\n');
    size_t length = strcspn(line, "#\n");
    if (length == 0 || memmem(line, length, "dns", strlen("dns")))
        return 0;
    char *text;
    if (asprintf(&text, "%.*s" HOSTS_FROM_DNS "%s", (int)(line - old), old, line + length) < 0)
        return -ENOMEM;
    int status = system_file_write("/etc/nsswitch.conf", text);
    free(text);
    return status;
}

int name_files_use_server(const char *address)
{
    char settings[64];
    snprintf(settings, sizeof settings, "nameserver %s\n", address);
    AUTO_FREE char *old = system_file_read("/etc/resolv.conf");
    if (!old || strcmp(old, settings) != 0)
        TRY(system_file_write("/etc/resolv.conf", settings));
    return look_hosts_up_in_dns();
}
