#include "mayfly/isolation/template_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>

#include "mayfly/common/disk_space.h"
#include "mayfly/common/files.h"
#include "mayfly/isolation/machine.h"
#include "mayfly/isolation/template_eviction.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

/* Clones share their address layout and hash secret, so none is kept for long. */
#define LIFETIME_SECONDS (24 * 3600L)

#define SIZE_VARIABLE "MAYFLY_TEMPLATE_CACHE"
#define DEFAULT_DISK_DIVISOR 10
#define MIN_DEFAULT_BYTES (512 * MIB)
#define MAX_DEFAULT_BYTES (16 * GIB)

/* Held while templates are evicted or named, and never while one is built. */
#define EVICTION_LOCK "eviction" TEMPLATE_LOCK

/* Leaves `bytes` as it is if the variable is not set. */
static int read_size_variable(uint64_t *bytes, struct error *error)
{
    const char *text = getenv(SIZE_VARIABLE);
    if (text && text[0] && parse_size(text, bytes, error) < 0)
        return fail_within(error, -EINVAL, SIZE_VARIABLE);
    return 0;
}

int template_check_settings(struct error *error)
{
    uint64_t unused;
    return read_size_variable(&unused, error);
}

static uint64_t max_cache_bytes(int folder)
{
    struct disk_space disk = {0};
    disk_space_read(folder, &disk);
    uint64_t bytes =
        MIN(MAX(disk.size / DEFAULT_DISK_DIVISOR, MIN_DEFAULT_BYTES), MAX_DEFAULT_BYTES);
    read_size_variable(&bytes, &(struct error){0});
    return bytes;
}

/* The kernel and an interpreter, and the kernel's table of pages. */
static uint64_t usual_template_bytes(const struct limits *limits)
{
    return 32 * MIB + machine_memory_bytes(limits) / 64;
}

static bool is_fresh(const struct stat *status)
{
    return labs(time(NULL) - status->st_mtime) < LIFETIME_SECONDS;
}

/* The mount's own rules for atime cannot be relied on. */
static void mark_as_used(int fd)
{
    futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}});
}

static int use_if_fresh(int folder, const struct template_key *key)
{
    AUTO_CLOSE int fd =
        openat(folder, template_file(key, TEMPLATE_FINISHED).text, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    if (!is_fresh(&status))
        return -ESTALE;
    /* Once a second, so that a run of short jobs does not write for each. */
    if (status.st_atime != time(NULL))
        mark_as_used(fd);
    return take_fd(&fd);
}

/* No key of this release leads to a template with no tenant. */
static bool is_useless(int folder, const struct template_key *key)
{
    struct stat status;
    return fstatat(folder, template_file(key, TEMPLATE_FINISHED).text, &status, 0) == 0 &&
           (!is_fresh(&status) || !template_tenant(key)[0]);
}

static unsigned sweep(int folder)
{
    CLEANUP(folder_close) DIR *listing = folder_list(folder);
    unsigned removed = 0;
    for (const char *name; (name = folder_next(listing));) {
        struct template_key key;
        const char *extension = template_parse_name(name, &key);
        if (!extension || (strcmp(extension, TEMPLATE_FINISHED) == 0 && !is_useless(folder, &key)))
            continue;
        AUTO_CLOSE int lock = lock_file_try(folder, template_file(&key, TEMPLATE_LOCK).text);
        if (lock < 0)
            continue;
        if (is_useless(folder, &key))
            removed += unlinkat(folder, template_file(&key, TEMPLATE_FINISHED).text, 0) == 0;
        removed += unlinkat(folder, template_file(&key, TEMPLATE_DRAFT).text, 0) == 0;
        unlinkat(folder, template_file(&key, TEMPLATE_LOCK).text, 0);
    }
    return removed;
}

static int fail_to_store(const struct sandbox_spec *spec, int code, struct result *result)
{
    if (code == ECANCELED)
        return result_fail(result, VERDICT_CANCELLED, "cancelled before the job started");
    return result_fail(result, VERDICT_ERROR, "cannot store a template in %s/%s: %s",
                       spec->places->state.text, TEMPLATE_FOLDER, strerror(code));
}

/* Room is made before a built template gets its name, so no kill leaves the cache too large. */
static int admit(int folder, const struct template_demand *demand, int cancel_fd)
{
    AUTO_CLOSE int lock = lock_file_wait(folder, EVICTION_LOCK, cancel_fd);
    TRY(lock);
    uint64_t max_bytes = max_cache_bytes(folder);
    templates_shrink(folder, max_bytes);
    int status = 0;
    if (templates_make_room(folder, max_bytes, demand) && demand->is_built &&
        renameat(folder, template_file(demand->key, TEMPLATE_DRAFT).text, folder,
                 template_file(demand->key, TEMPLATE_FINISHED).text) < 0)
        status = -errno;
    unlinkat(folder, EVICTION_LOCK, 0);
    return status;
}

/* Returns the draft, opened for reading, whether or not the cache keeps it. */
static int publish(int folder, const struct template_key *key, int draft_fd, int cancel_fd)
{
    AUTO_CLOSE int readable =
        openat(folder, template_file(key, TEMPLATE_DRAFT).text, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (readable < 0 || fsync(draft_fd) < 0 || fstat(draft_fd, &status) < 0)
        return -errno;
    mark_as_used(draft_fd);
    const struct template_demand demand = {key, (uint64_t)status.st_blocks * S_BLKSIZE,
                                           .is_built = true, .disk_bytes = UINT64_MAX};
    TRY(admit(folder, &demand, cancel_fd));
    return take_fd(&readable);
}

static int build_draft(int folder, const struct template_key *key, const struct sandbox_spec *spec,
                       template_builder *build, struct result *result)
{
    AUTO_CLOSE int draft = openat(folder, template_file(key, TEMPLATE_DRAFT).text,
                                  O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    struct disk_space disk = {0};
    int status = draft < 0 ? -errno : disk_space_read(folder, &disk);
    const struct template_demand demand = {key, usual_template_bytes(&spec->limits),
                                           .disk_bytes = disk.room};
    status = status ?: admit(folder, &demand, spec->cancel_fd);
    if (status < 0)
        return fail_to_store(spec, -status, result);
    TRY(build(draft, spec, result));
    int readable = publish(folder, key, draft, spec->cancel_fd);
    return readable < 0 ? fail_to_store(spec, -readable, result) : readable;
}

int template_open(const struct template_key *key, const struct sandbox_spec *spec,
                  template_builder *build, struct result *result)
{
    AUTO_CLOSE int folder = places_open_state(spec->places, TEMPLATE_FOLDER, &result->message);
    TRY(result_blame(result, VERDICT_ERROR, folder));
    int fd = use_if_fresh(folder, key);
    if (fd >= 0)
        return fd;

    AUTO_CLOSE int lock =
        lock_file_wait(folder, template_file(key, TEMPLATE_LOCK).text, spec->cancel_fd);
    if (lock < 0)
        return fail_to_store(spec, -lock, result);
    fd = use_if_fresh(folder, key);
    if (fd < 0) {
        unlinkat(folder, template_file(key, TEMPLATE_FINISHED).text, 0);
        /* The monitor of a killed builder may still be writing this. */
        unlinkat(folder, template_file(key, TEMPLATE_DRAFT).text, 0);
        sweep(folder);
        fd = build_draft(folder, key, spec, build, result);
        unlinkat(folder, template_file(key, TEMPLATE_DRAFT).text, 0);
    }
    unlinkat(folder, template_file(key, TEMPLATE_LOCK).text, 0);
    return fd;
}

void template_discard(const struct template_key *key, const struct places *places)
{
    struct error unused;
    AUTO_CLOSE int folder = places_open_state(places, TEMPLATE_FOLDER, &unused);
    if (folder >= 0)
        unlinkat(folder, template_file(key, TEMPLATE_FINISHED).text, 0);
}

unsigned template_collect_garbage(const struct places *places)
{
    struct error unused;
    AUTO_CLOSE int folder = places_open_state(places, TEMPLATE_FOLDER, &unused);
    if (folder < 0)
        return 0;
    unsigned removed = sweep(folder);
    AUTO_CLOSE int lock = lock_file_try(folder, EVICTION_LOCK);
    if (lock < 0) /* its holder does the same */
        return removed;
    removed += templates_shrink(folder, max_cache_bytes(folder));
    unlinkat(folder, EVICTION_LOCK, 0);
    return removed;
}
