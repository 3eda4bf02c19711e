#include "mayfly/sandbox/record.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "mayfly/common/files.h"
#include "mayfly/common/text.h"
#include "mayfly/sandbox/lasting_network.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define MAX_RECORD_BYTES (64 * MIB)

struct record_file_name {
    char text[24];
};

static struct record_file_name name_of(const struct sandbox_id *id, const char *extension)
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

json_t *record_to_json(const struct record *record, struct error *error)
{
    json_auto_t *object =
        json_pack("{si sI sI sI si}", "version", RECORD_VERSION, "idle_ns",
                  (json_int_t)record->timeouts.idle_ns, "lifetime_ns",
                  (json_int_t)record->timeouts.lifetime_ns, "created_ns",
                  (json_int_t)record->created_ns, "keeper_pid", record->keeper_pid);
    if (lasting_network_write(record, object) < 0) {
        fail(error, ENOMEM, "the host is out of memory");
        return NULL;
    }
    return setup_write(&record->setup, object, error) < 0 ? NULL : json_incref(object);
}

int record_from_json(struct record *record, const json_t *object)
{
    record->timeouts.idle_ns = json_integer_value(json_object_get(object, "idle_ns"));
    record->timeouts.lifetime_ns = json_integer_value(json_object_get(object, "lifetime_ns"));
    record->created_ns = json_integer_value(json_object_get(object, "created_ns"));
    record->keeper_pid = (int)json_integer_value(json_object_get(object, "keeper_pid"));
    TRY(lasting_network_read(record, object));
    return setup_read(&record->setup, object);
}

void record_free(struct record *record)
{
    setup_free(&record->setup);
    texts_free(&record->allow);
    secrets_free(&record->secrets);
    *record = (struct record){0};
}

/* -ESTALE if the keeper is dead, and its files have now been removed. */
static int open_living(int folder, const struct sandbox_id *id)
{
    /* A file that has lost its name is one that its keeper has just replaced. */
    for (struct stat status = {0}; status.st_nlink == 0;) {
        AUTO_CLOSE int fd = openat(folder, name_of(id, "json").text, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
            return -errno;
        if (flock(fd, LOCK_SH | LOCK_NB) < 0)
            return errno == EWOULDBLOCK ? take_fd(&fd) : -errno;
        if (fstat(fd, &status) < 0)
            return -errno;
    }
    record_remove(folder, id);
    return -ESTALE;
}

static int load(struct record *record, int folder, const char *tenant)
{
    AUTO_CLOSE int fd = open_living(folder, &record->id);
    if (fd < 0)
        return fd == -ESTALE ? -ENOENT : fd;
    CLEANUP(bytes_free) struct bytes text = {0};
    TRY(bytes_read(&text, fd, MAX_RECORD_BYTES));
    json_auto_t *object = NULL;
    int status = versioned_json_parse(text.data, text.size, RECORD_VERSION, &object);
    /* A record that is not yet whole has no owner: its sandbox is still starting. */
    const char *owner = json_string_value(json_object_get(object, "tenant"));
    if (!owner || (tenant && strcmp(owner, tenant) != 0))
        return -ENOENT;
    return status < 0 ? status : record_from_json(record, object);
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
    AUTO_CLOSE int fd = folder < 0 ? folder : open_living(folder, &parsed);
    struct stat status;
    if (fstat(fd, &status) == 0)
        *edition = (uint64_t)timespec_to_ns(status.st_mtim) + (uint64_t)status.st_size;
    return fd == -ENOENT || fd == -ESTALE;
}

bool record_parse_name(const char *name, struct sandbox_id *id)
{
    return parse_id(name, ".json", id);
}

int record_each(const struct places *places, const char *tenant,
                int (*visit)(const struct record *record, void *context), void *context,
                struct error *error)
{
    AUTO_CLOSE int folder = open_folder(places, error);
    if (folder < 0)
        return folder == -ENOENT ? 0 : folder;
    CLEANUP(folder_close) DIR *listing = folder_list(folder);
    for (const char *name; (name = folder_next(listing));) {
        CLEANUP(record_free) struct record record = {0};
        if (!record_parse_name(name, &record.id) || load(&record, folder, tenant) < 0)
            continue;
        int status = visit(&record, context);
        if (status < 0)
            return fail(error, -status, "cannot list the sandboxes: %s", strerror(-status));
    }
    return 0;
}

unsigned record_collect_garbage(const struct places *places)
{
    struct error unused;
    AUTO_CLOSE int folder = open_folder(places, &unused);
    CLEANUP(folder_close) DIR *listing = folder_list(folder);
    unsigned removed = 0;
    for (const char *name; (name = folder_next(listing));) {
        struct sandbox_id id;
        AUTO_CLOSE int fd = record_parse_name(name, &id) ? open_living(folder, &id) : -1;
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
        fd = lock_file_try(folder_fd, name_of(id, "json").text);
    } while (fd == -EWOULDBLOCK);
    return fd;
}

int record_replace(int folder_fd, const struct sandbox_id *id, int *fd, const struct bytes *text)
{
    const struct record_file_name draft = name_of(id, "draft");
    AUTO_CLOSE int next = lock_file_try(folder_fd, draft.text);
    TRY(next);
    if (ftruncate(next, 0) < 0)
        return -errno;
    TRY(write_all(next, text->data, text->size));
    if (renameat(folder_fd, draft.text, folder_fd, name_of(id, "json").text) < 0)
        return -errno;
    close_fd(fd);
    *fd = take_fd(&next);
    return 0;
}

void record_remove(int folder_fd, const struct sandbox_id *id)
{
    unlinkat(folder_fd, name_of(id, "draft").text, 0);
    unlinkat(folder_fd, name_of(id, "socket").text, 0);
    unlinkat(folder_fd, name_of(id, "json").text, 0);
}

struct sockaddr_un record_socket_address(int folder_fd, const struct sandbox_id *id)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", folder_fd,
             name_of(id, "socket").text);
    return address;
}
