#include "mayfly/sandbox/record.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "mayfly/common/files.h"
#include "mayfly/common/text.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define MAX_RECORD_BYTES (64 * MIB)

struct record_file_name record_file_name(const struct sandbox_id *id, const char *extension)
{
    struct record_file_name name;
    snprintf(name.text, sizeof name.text, "%s.%s", id->text, extension);
    return name;
}

/* Whether `text` is an id and then `suffix`. */
static bool parse_id(const char *text, const char *suffix, struct sandbox_id *id)
{
    size_t digits = strspn(text, "0123456789abcdef");
    snprintf(id->text, sizeof id->text, "%s", text);
    return digits == sizeof id->text - 1 && strcmp(text + digits, suffix) == 0;
}

/* A paused sandbox's id is claimed again, so only one may remove a dead keeper's files. */
static void remove_dead(int folder, const struct sandbox_id *id, int record_fd)
{
    struct stat status;
    if (flock(folder, LOCK_EX) == 0 && fstat(record_fd, &status) == 0 && status.st_nlink > 0)
        record_remove(folder, id);
    flock(folder, LOCK_UN);
}

/* -ESTALE if the keeper is dead, and its files have now been removed. */
static int open_living(int folder, const struct sandbox_id *id)
{
    /* A file that has lost its name is one that its keeper has just replaced. */
    for (;;) {
        struct stat status;
        AUTO_CLOSE int fd = openat(folder, record_file_name(id, "json").text, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
            return -errno;
        if (flock(fd, LOCK_SH | LOCK_NB) < 0)
            return errno == EWOULDBLOCK ? take_fd(&fd) : -errno;
        if (fstat(fd, &status) < 0)
            return -errno;
        if (status.st_nlink > 0)
            return remove_dead(folder, id, fd), -ESTALE;
    }
}

static int open_paused(int folder, const struct sandbox_id *id)
{
    int fd = openat(folder, record_file_name(id, PAUSED_EXTENSION "/" PAUSED_RECORD_FILE).text,
                    O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

/* An empty record is that of a sandbox which is still starting, or resuming. */
static int open_running(int folder, const struct sandbox_id *id)
{
    struct stat status;
    AUTO_CLOSE int fd = open_living(folder, id);
    if (fd < 0)
        return fd == -ESTALE ? -ENOENT : fd;
    return fstat(fd, &status) == 0 && status.st_size == 0 ? -ENOENT : take_fd(&fd);
}

/* The second look is for a sandbox that has resumed since the first. */
static int open_either(int folder, const struct sandbox_id *id, bool *is_paused)
{
    int fd = open_running(folder, id);
    *is_paused = fd == -ENOENT && (fd = open_paused(folder, id)) >= 0;
    return fd == -ENOENT ? open_running(folder, id) : fd;
}

static int read_record(struct record *record, int fd, const char *tenant)
{
    CLEANUP(bytes_free) struct bytes text = {0};
    TRY(bytes_read(&text, fd, MAX_RECORD_BYTES));
    json_auto_t *object = NULL;
    int status = versioned_json_parse(text.data, text.size, RECORD_VERSION, &object);
    /* A keeper of 0.1.0 writes its record in place, and until that is whole it has no owner. */
    const char *owner = json_string_value(json_object_get(object, "tenant"));
    if (!owner || (tenant && strcmp(owner, tenant) != 0))
        return -ENOENT;
    return status < 0 ? status : record_from_json(record, object);
}

static int load(struct record *record, int folder, const char *tenant)
{
    AUTO_CLOSE int fd = open_either(folder, &record->id, &record->is_paused);
    return fd < 0 ? fd : read_record(record, fd, tenant);
}

int record_read_paused(struct record *record, int folder_fd)
{
    AUTO_CLOSE int fd = open_paused(folder_fd, &record->id);
    record->is_paused = true;
    return fd < 0 ? fd : read_record(record, fd, NULL);
}

/* Looking creates nothing. */
static int open_folder(const struct places *places, struct error *error)
{
    struct path path;
    TRY(path_format(&path, error, "%s/" SANDBOX_FOLDER, places->state.text));
    int folder = open(path.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return folder < 0 ? fail_errno(error, "cannot read %s", path.text) : folder;
}

int record_find(struct record *record, const struct places *places, const char *tenant,
                const char *id, struct error *error)
{
    AUTO_CLOSE int folder = parse_id(id, "", &record->id) ? open_folder(places, error) : -ENOENT;
    int status = folder < 0 ? folder : load(record, folder, tenant);
    if (status == -ENOENT)
        return fail(error, ENOENT,
                    "there is no sandbox '%s': it may have timed out, or be another tenant's; "
                    "`mayfly ps` lists yours",
                    escaped(id).text);
    if (status == -ENOTSUP)
        return fail(error, ENOTSUP, "sandbox %s is from a later release: upgrade Mayfly", id);
    if (status < 0 && folder >= 0)
        return fail(error, -status, "cannot read the record of sandbox %s: %s", id,
                    strerror(-status));
    return status;
}

bool record_has_ended(const struct places *places, const char *id, uint64_t *edition)
{
    struct sandbox_id parsed;
    AUTO_CLOSE int folder =
        parse_id(id, "", &parsed) ? open_folder(places, &(struct error){0}) : -ENOENT;
    AUTO_CLOSE int fd = folder < 0 ? folder : open_either(folder, &parsed, &(bool){false});
    if (fd == -ENOENT && folder >= 0) /* it may be starting */
        fd = open_living(folder, &parsed);
    struct stat status;
    if (fstat(fd, &status) == 0)
        *edition = (uint64_t)timespec_to_ns(status.st_mtim) + (uint64_t)status.st_size +
                   (uint64_t)status.st_ino;
    return fd == -ENOENT || fd == -ESTALE;
}

bool record_has_paused_files(const struct places *places, const struct sandbox_id *id)
{
    struct path path;
    return path_format(&path, &(struct error){0}, "%s/" SANDBOX_FOLDER "/%s", places->state.text,
                       record_file_name(id, PAUSED_EXTENSION).text) == 0 &&
           access(path.text, F_OK) == 0;
}

bool record_parse_name(const char *name, struct sandbox_id *id)
{
    return parse_id(name, ".json", id) || parse_id(name, "." PAUSED_EXTENSION, id);
}

static int compare_ids(const void *one, const void *other)
{
    return strcmp(one, other);
}

/* Fills `ids` with a sorted array, which may have an id twice. */
static int list_ids(int folder, struct bytes *ids)
{
    CLEANUP(folder_close) DIR *listing = folder_list(folder);
    struct sandbox_id id;
    for (const char *name; (name = folder_next(listing));)
        if (record_parse_name(name, &id))
            TRY(bytes_append(ids, &id, sizeof id));
    if (ids->size > 0)
        qsort(ids->data, ids->size / sizeof id, sizeof id, compare_ids);
    return 0;
}

int record_each(const struct places *places, const char *tenant,
                int (*visit)(const struct record *record, void *context), void *context,
                struct error *error)
{
    AUTO_CLOSE int folder = open_folder(places, error);
    if (folder < 0)
        return folder == -ENOENT ? 0 : folder;
    CLEANUP(bytes_free) struct bytes list = {0};
    int status = list_ids(folder, &list);
    const struct sandbox_id *ids = (const void *)list.data;
    for (size_t i = 0; status == 0 && i < list.size / sizeof *ids; i++) {
        CLEANUP(record_free) struct record record = {.id = ids[i]};
        if ((i == 0 || compare_ids(&ids[i - 1], &ids[i]) != 0) &&
            load(&record, folder, tenant) == 0)
            status = visit(&record, context);
    }
    return status < 0 ? fail(error, -status, "cannot list the sandboxes: %s", strerror(-status))
                      : 0;
}

unsigned record_collect_garbage(const struct places *places)
{
    struct error unused;
    AUTO_CLOSE int folder = open_folder(places, &unused);
    CLEANUP(folder_close) DIR *listing = folder_list(folder);
    unsigned removed = 0;
    for (const char *name; (name = folder_next(listing));) {
        struct sandbox_id id;
        AUTO_CLOSE int fd = parse_id(name, ".json", &id) ? open_living(folder, &id) : -1;
        removed += fd == -ESTALE;
    }
    return removed;
}

int record_claim(int folder_fd, struct sandbox_id *id)
{
    int fd;
    /* Until it is locked, a new record looks like a dead keeper's, and may be removed. */
    do {
        text_random_id(id->text, sizeof id->text - 1);
        fd = lock_file_try(folder_fd, record_file_name(id, "json").text);
    } while (fd == -EWOULDBLOCK);
    return fd;
}

int record_claim_again(int folder_fd, const struct sandbox_id *id)
{
    /* This also clears away what a dead keeper has left. */
    AUTO_CLOSE int living = open_living(folder_fd, id);
    return living >= 0 ? -EWOULDBLOCK : lock_file_try(folder_fd, record_file_name(id, "json").text);
}

int record_replace(int folder_fd, const struct sandbox_id *id, int *fd, const struct bytes *text)
{
    const struct record_file_name draft = record_file_name(id, "draft");
    AUTO_CLOSE int next = lock_file_try(folder_fd, draft.text);
    TRY(next);
    if (ftruncate(next, 0) < 0)
        return -errno;
    TRY(write_all(next, text->data, text->size));
    if (renameat(folder_fd, draft.text, folder_fd, record_file_name(id, "json").text) < 0)
        return -errno;
    close_fd(fd);
    *fd = take_fd(&next);
    return 0;
}

void record_remove(int folder_fd, const struct sandbox_id *id)
{
    remove_all(folder_fd, record_file_name(id, PAUSING_EXTENSION).text);
    unlinkat(folder_fd, record_file_name(id, "draft").text, 0);
    unlinkat(folder_fd, record_file_name(id, "socket").text, 0);
    unlinkat(folder_fd, record_file_name(id, "json").text, 0);
}

struct sockaddr_un record_socket_address(int folder_fd, const struct sandbox_id *id)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", folder_fd,
             record_file_name(id, "socket").text);
    return address;
}
