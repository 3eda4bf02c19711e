/* Puts vmm/api/monitor.h in the hands of a test: one call for each line of standard input, and one
 * line in reply. See tests/support/owner.py. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "vmm/api/monitor.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

#define CROWD_THREADS 4
#define CROWD_ROUNDS 5

struct owner {
    struct monitor_config config;
    struct monitor monitor;
    struct error error;
};

static void *start_once(void *argument)
{
    struct owner *owner = argument;
    return (void *)(intptr_t)monitor_start(&owner->monitor, &owner->config, &owner->error);
}

/* The thread ends at once, which the monitor must outlive. */
static int start_on_a_thread(struct owner *owner)
{
    pthread_t thread;
    void *status;
    TRY(-pthread_create(&thread, NULL, start_once, owner));
    pthread_join(thread, &status);
    return (intptr_t)status < 0 ? (int)(intptr_t)status : owner->monitor.pid;
}

static void *start_and_destroy(void *argument)
{
    struct owner own = *(const struct owner *)argument;
    intptr_t started = 0;
    for (int round = 0; round < CROWD_ROUNDS; round++) {
        started += monitor_start(&own.monitor, &own.config, &own.error) == 0;
        monitor_collect_garbage();
        monitor_destroy(&own.monitor);
    }
    return (void *)started;
}

static int crowd(struct owner *owner)
{
    pthread_t threads[CROWD_THREADS];
    int started = 0;
    for (size_t i = 0; i < CROWD_THREADS; i++)
        TRY(-pthread_create(&threads[i], NULL, start_and_destroy, owner));
    for (size_t i = 0; i < CROWD_THREADS; i++) {
        void *count;
        pthread_join(threads[i], &count);
        started += (int)(intptr_t)count;
    }
    return started;
}

static int probe(struct error *text)
{
    struct jail_layer layers[MONITOR_JAIL_LAYERS];
    size_t count = monitor_probe_jail(layers, ARRAY_LENGTH(layers));
    FILE *list = fmemopen(text->text, sizeof text->text, "w");
    for (size_t i = 0; i < count; i++)
        fprintf(list, "%s=%.40s;", layers[i].name, layers[i].on ? "on" : layers[i].reason);
    fclose(list);
    return (int)count;
}

/* Gives the length of what the guest's port sends first. */
static int connect_and_read(struct owner *owner, uint32_t port)
{
    AUTO_CLOSE int stream = monitor_connect(&owner->monitor, port, &owner->error);
    TRY(stream);
    ssize_t size = read(stream, owner->error.text, sizeof owner->error.text - 1);
    return size < 0 ? -errno : (int)size;
}

static int snapshot(struct owner *owner, const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_TRUNC, 0600);
    return monitor_snapshot(&owner->monitor, fd, false, &owner->error);
}

static int configure(struct monitor_config *config, const char *name, const char *value)
{
    if (!strcmp(name, "program"))
        config->program = strdup(value);
    else if (!strcmp(name, "cmdline"))
        config->cmdline = strdup(value);
    else if (!strcmp(name, "cpus"))
        config->cpus = (unsigned)atoi(value);
    else if (!strcmp(name, "share"))
        config->may_share_namespaces = atoi(value);
    else if (!strcmp(name, "max_file"))
        config->max_file_bytes = strtoull(value, NULL, 10);
    else if (!strcmp(name, "kernel"))
        return config->kernel_fd = open(value, O_RDONLY);
    else if (!strcmp(name, "restore"))
        return config->restore_fd = open(value, O_RDONLY);
    else if (!strcmp(name, "image"))
        return config->image_fd = open(value, O_RDONLY);
    else if (!strcmp(name, "base"))
        return config->scratch_base_fd = open(value, O_RDONLY);
    else if (!strcmp(name, "overlay"))
        return config->scratch_overlay_fd = open(value, O_RDWR);
    else if (!strcmp(name, "console"))
        return config->console_fd = atoi(value);
    else
        return -EINVAL;
    return 0;
}

static int64_t perform(struct owner *owner, const char *verb, const char *value)
{
    struct monitor *monitor = &owner->monitor;
    enum monitor_end end;
    if (!strcmp(verb, "start"))
        return start_on_a_thread(owner);
    if (!strcmp(verb, "crowd"))
        return crowd(owner);
    if (!strcmp(verb, "connect"))
        return connect_and_read(owner, (uint32_t)atoi(value));
    if (!strcmp(verb, "snapshot"))
        return snapshot(owner, value);
    if (!strcmp(verb, "ending"))
        return monitor_ending(monitor, atoi(value), &end, &owner->error) ? (int)end : -ETIMEDOUT;
    if (!strcmp(verb, "cpu"))
        return monitor_cpu_ns(monitor);
    if (!strcmp(verb, "memory"))
        return (int64_t)monitor_memory_bytes(monitor);
    if (!strcmp(verb, "collect"))
        return monitor_collect_garbage();
    if (!strcmp(verb, "probe"))
        return probe(&owner->error);
    if (!strcmp(verb, "hang-up"))
        close_fd(&monitor->control_fd);
    else if (!strcmp(verb, "destroy"))
        monitor_destroy(monitor);
    else if (!strcmp(verb, "abandon"))
        monitor_abandon(monitor);
    else
        return configure(&owner->config, verb, value);
    return 0;
}

int main(void)
{
    struct owner owner = {.config = {.memory_bytes = 128 * MIB,
                                     .cpus = 1,
                                     .kernel_fd = -1,
                                     .initrd_fd = -1,
                                     .restore_fd = -1,
                                     .image_fd = -1,
                                     .scratch_base_fd = -1,
                                     .scratch_overlay_fd = -1,
                                     .scratch_grants_fd = -1,
                                     .console_fd = -1}};
    char line[4096];
    while (fgets(line, sizeof line, stdin)) {
        char *rest = line;
        const char *verb = strsep(&rest, " \n"), *value = strsep(&rest, "\n");
        owner.error = (struct error){""};
        long long result = perform(&owner, verb, value ?: "");
        printf("%lld %s\n", result, owner.error.text);
        fflush(stdout);
    }
    monitor_destroy(&owner.monitor);
    return 0;
}
