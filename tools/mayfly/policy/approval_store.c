#include "mayfly/policy/approval_store.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "mayfly/common/disk_space.h"
#include "mayfly/common/files.h"
#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

/* No id begins with a dot. The lock keeps a second writer off the draft. */
#define LOCK_NAME ".lock"
#define DRAFT_NAME ".draft"

struct approval_file_name {
    char text[96];
};

static struct approval_file_name name_of(const char *id, const char *suffix)
{
    struct approval_file_name name = {""};
    if (text_is_name(id))
        snprintf(name.text, sizeof name.text, "%s%s", id, suffix);
    return name;
}

static int fail_in(const struct approval_store *store, int status, struct error *error)
{
    return fail(error, -status, "cannot use the held jobs in %s/" APPROVAL_FOLDER ": %s",
                store->places->state.text, strerror(-status));
}

int approval_store_open(struct approval_store *store, const struct places *places,
                        enum store_access access, struct error *error)
{
    store->places = places;
    struct path path;
    TRY(path_format(&path, error, "%s/" APPROVAL_FOLDER, places->state.text));
    if (access == STORE_CREATE || access == STORE_DRAFT)
        TRY(store->folder_fd = places_open_state(places, APPROVAL_FOLDER, error));
    else if ((store->folder_fd = open(path.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return fail_in(store, -errno, error);
    return access == STORE_READ || access == STORE_DRAFT ? 0 : approval_store_lock(store, error);
}

int approval_store_lock(struct approval_store *store, struct error *error)
{
    store->lock_fd = openat(store->folder_fd, LOCK_NAME, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (store->lock_fd < 0 || TEMP_FAILURE_RETRY(flock(store->lock_fd, LOCK_EX)) < 0)
        return fail_in(store, -errno, error);
    return 0;
}

void approval_store_close(struct approval_store *store)
{
    /* A child that another thread is starting may have the descriptor too. */
    if (store->lock_fd >= 0)
        flock(store->lock_fd, LOCK_UN);
    close_fd(&store->lock_fd);
    close_fd(&store->folder_fd);
}

json_t *approval_store_read(const struct approval_store *store, const char *id, const char *suffix)
{
    AUTO_CLOSE int fd = openat(store->folder_fd, name_of(id, suffix).text, O_RDONLY | O_CLOEXEC);
    CLEANUP(bytes_free) struct bytes text = {0};
    if (fd < 0 || bytes_read(&text, fd, INT32_MAX) < 0)
        return NULL;
    return json_loadb(text.data, text.size, JSON_ALLOW_NUL, NULL);
}

int approval_store_write(const struct approval_store *store, const char *id, const char *suffix,
                         const json_t *content, bool durable, struct error *error)
{
    int folder = store->folder_fd;
    CLEANUP(bytes_free) struct bytes text = {0};
    AUTO_CLOSE int fd = openat(folder, DRAFT_NAME, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    int status = fd < 0 ? -errno : json_append(&text, content);
    /* A job's description is as large as its tenant likes. */
    if (status == 0 && strcmp(suffix, JOB_SUFFIX) == 0)
        status = disk_space_check(folder, text.size);
    status = status ?: write_all(fd, text.data, text.size);
    if (status == 0 && ((durable && fsync(fd) < 0) ||
                        renameat(folder, DRAFT_NAME, folder, name_of(id, suffix).text) < 0 ||
                        (durable && fsync(folder) < 0)))
        status = -errno;
    if (status < 0)
        unlinkat(folder, DRAFT_NAME, 0);
    return status < 0 ? fail_in(store, status, error) : 0;
}

int approval_store_draft_job(const struct approval_store *store, const char *id, const json_t *job,
                             bool durable, struct error *error)
{
    const struct approval_file_name name = name_of(id, JOB_SUFFIX);
    AUTO_CLOSE int fd = lock_file_wait(store->folder_fd, name.text, -1);
    if (fd < 0)
        return fail_in(store, fd, error);
    CLEANUP(bytes_free) struct bytes text = {0};
    int status = ftruncate(fd, 0) < 0 ? -errno : json_append(&text, job) ?: write_all(fd, text.data, text.size);
    if (status == 0 && (!durable || fsync(fd) == 0))
        return take_fd(&fd);
    status = status ?: -errno;
    unlinkat(store->folder_fd, name.text, 0);
    return fail_in(store, status, error);
}

static bool is_locked(const struct approval_store *store, const char *id, const char *suffix)
{
    AUTO_CLOSE int fd = openat(store->folder_fd, name_of(id, suffix).text, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? errno != ENOENT : flock(fd, LOCK_SH | LOCK_NB) < 0;
}

bool approval_store_is_drafting(const struct approval_store *store, const char *id)
{
    return is_locked(store, id, JOB_SUFFIX);
}

int approval_store_remove(const struct approval_store *store, const char *id, struct error *error)
{
    if (unlinkat(store->folder_fd, name_of(id, REQUEST_SUFFIX).text, 0) < 0 && errno != ENOENT)
        return fail_in(store, -errno, error);
    unlinkat(store->folder_fd, name_of(id, JOB_SUFFIX).text, 0);
    return 0;
}

bool approval_store_id_of(const char *name, const char *suffix, char *id, size_t capacity)
{
    const char *dot = strrchr(name, '.');
    if (!dot || strcmp(dot, suffix) != 0 || (size_t)(dot - name) >= capacity)
        return false;
    snprintf(id, capacity, "%.*s", (int)(dot - name), name);
    return true;
}

int approval_owner_open(struct approval_owner *owner, const struct approval_store *store,
                        struct error *error)
{
    if (owner->id[0])
        return 0;
    struct approval_owner opened = {.places = store->places};
    text_random_id(opened.id, sizeof opened.id - 1);
    opened.fd = lock_file_try(store->folder_fd, name_of(opened.id, OWNER_SUFFIX).text);
    if (opened.fd < 0)
        return fail_in(store, opened.fd, error);
    *owner = opened;
    return 0;
}

bool approval_owner_is_alive(const struct approval_store *store, const char *id)
{
    return is_locked(store, id, OWNER_SUFFIX);
}

void approval_owner_close(struct approval_owner *owner)
{
    if (!owner->id[0])
        return;
    AUTO_STORE(store);
    struct error unused;
    if (approval_store_open(&store, owner->places, STORE_READ, &unused) == 0)
        unlinkat(store.folder_fd, name_of(owner->id, OWNER_SUFFIX).text, 0);
    close(owner->fd);
    *owner = (struct approval_owner){0};
}
