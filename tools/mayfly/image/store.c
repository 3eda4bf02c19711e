#include "mayfly/image/store.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "mayfly/common/files.h"
#include "mayfly/common/text.h"
#include "mayfly/image/builtin.h"
#include "mayfly/image/tree.h"
#include "mayfly/job/job.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

/* Held while links change and folders come or go. Readers never take it. */
#define TENANT_LOCK ".lock"
#define NEW_LINK ".link"
#define ID_DIGITS 16
#define FIND_ATTEMPTS 8

const char store_shared[] = "_shared";

static int tenant_path(struct path *path, const struct places *places, const char *tenant,
                       struct error *error)
{
    if (tenant && tenant != store_shared && !text_is_name(tenant))
        return fail(error, EINVAL, "a tenant's name is " NAME_RULE);
    return path_format(path, error, "%s/" STORE_FOLDER "/%s", places->state.text,
                       tenant ?: DEFAULT_TENANT);
}

static bool is_id(const char *name)
{
    return name[0] == '.' && strlen(name) == 1 + ID_DIGITS &&
           strspn(name + 1, "0123456789abcdef") == ID_DIGITS;
}

static int read_id(int folder_fd, const char *link, char id[static ID_DIGITS + 3])
{
    ssize_t length = readlinkat(folder_fd, link, id, ID_DIGITS + 2);
    if (length < 0)
        return errno == EINVAL ? -ENOENT : -errno;
    id[length] = '\0';
    return is_id(id) ? 0 : -ENOENT;
}

static bool remove_if_unheld(int tenant_fd, const char *id)
{
    char settings[64];
    snprintf(settings, sizeof settings, "%s/image.json", id);
    AUTO_CLOSE int fd = openat(tenant_fd, settings, O_RDWR | O_CLOEXEC);
    if (fd < 0 ? errno != ENOENT : flock(fd, LOCK_EX | LOCK_NB) < 0)
        return false;
    unlinkat(tenant_fd, settings, 0); /* first, so that no reader takes up half an image */
    return remove_all(tenant_fd, id) == 0;
}

/* Fails rather than miss a link, since what is not linked gets removed. */
static int list_folder(int tenant_fd, struct texts *ids, struct bytes *linked)
{
    CLEANUP(folder_close) DIR *listing = folder_list(tenant_fd);
    for (const char *name; (errno = 0, name = folder_next(listing));) {
        char id[ID_DIGITS + 3];
        int status = text_is_name(name) ? read_id(tenant_fd, name, id) : -ENOENT;
        if (status != -ENOENT)
            TRY(status ?: bytes_append_text(linked, id));
        else if (is_id(name))
            TRY(texts_add(ids, name));
    }
    return -errno;
}

/* The caller holds the tenant's lock. */
static unsigned sweep(int tenant_fd)
{
    CLEANUP(texts_free) struct texts ids = {0};
    CLEANUP(bytes_free) struct bytes linked = {0};
    if (list_folder(tenant_fd, &ids, &linked) < 0)
        return 0;
    unsigned removed = unlinkat(tenant_fd, NEW_LINK, 0) == 0;
    for (size_t i = 0; i < ids.count; i++)
        if (!strstr(linked.data ?: "", ids.items[i]))
            removed += remove_if_unheld(tenant_fd, ids.items[i]);
    return removed;
}

static void unlock(int tenant_fd, int lock)
{
    unlinkat(tenant_fd, TENANT_LOCK, 0);
    close(lock);
}

static unsigned lock_and_sweep(int tenant_fd)
{
    int lock = lock_file_wait(tenant_fd, TENANT_LOCK, -1);
    if (lock < 0)
        return 0;
    unsigned removed = sweep(tenant_fd);
    unlock(tenant_fd, lock);
    return removed;
}

static int make_draft_folder(struct image_draft *draft)
{
    char settings[64];
    snprintf(settings, sizeof settings, "%s/image.json", draft->id);
    if (mkdir(draft->folder.text, 0700) < 0 || mkdir(draft->work.text, 0700) < 0)
        return -errno;
    draft->settings_fd =
        openat(draft->tenant_fd, settings, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return draft->settings_fd < 0 || flock(draft->settings_fd, LOCK_SH) < 0 ? -errno : 0;
}

static int fail_to_store(const struct image_draft *draft, int status, struct error *error)
{
    return fail(error, -status, "cannot store an image in %s: %s", draft->folder.text,
                strerror(-status));
}

int draft_begin(struct image_draft *draft, const struct places *places, const char *tenant,
                const char *name, struct error *error)
{
    if (!text_is_name(name))
        return fail(error, EINVAL, "'%s' cannot name an image: use " NAME_RULE, escaped(name).text);
    if (builtin_is_reserved(places, name))
        return fail(error, EEXIST, "'%s' is a built-in image: choose another name", name);
    struct path home;
    draft->places = places;
    draft->name = name;
    draft->id[0] = '.';
    text_random_id(draft->id + 1, ID_DIGITS);
    TRY(tenant_path(&home, places, tenant, error));
    TRY(path_format(&draft->folder, error, "%s/%s", home.text, draft->id));
    TRY(path_format(&draft->work, error, "%s/work", draft->folder.text));
    draft->tenant_fd = places_open_state(places, home.text + strlen(places->state.text) + 1, error);
    TRY(draft->tenant_fd);
    draft->settings_fd = -1;
    draft->is_open = true;

    int lock = lock_file_wait(draft->tenant_fd, TENANT_LOCK, -1);
    if (lock < 0)
        return fail_to_store(draft, lock, error);
    sweep(draft->tenant_fd);
    int status = make_draft_folder(draft);
    unlock(draft->tenant_fd, lock);
    return status < 0 ? fail_to_store(draft, status, error) : 0;
}

static int write_out(const struct image_draft *draft, const struct image *image)
{
    CLEANUP(bytes_free) struct bytes text = {0};
    TRY(image_describe(image, draft->name, &text));
    TRY(write_all(draft->settings_fd, text.data, text.size));
    remove_all(AT_FDCWD, draft->work.text);
    const char *const parts[] = {"rootfs.tar", "rootfs.erofs", "image.json", ".", ".."};
    for (size_t i = 0; i < ARRAY_LENGTH(parts); i++) {
        char path[64];
        snprintf(path, sizeof path, "%s/%s", draft->id, parts[i]);
        AUTO_CLOSE int fd = openat(draft->tenant_fd, path, O_RDONLY | O_CLOEXEC);
        if (fd < 0 || fsync(fd) < 0)
            return -errno;
    }
    return 0;
}

static int give_name(const struct image_draft *draft)
{
    int folder = draft->tenant_fd, lock = lock_file_wait(folder, TENANT_LOCK, -1);
    TRY(lock);
    unlinkat(folder, NEW_LINK, 0);
    bool named = symlinkat(draft->id, folder, NEW_LINK) == 0 &&
                 renameat(folder, NEW_LINK, folder, draft->name) == 0 && fsync(folder) == 0;
    int status = named ? 0 : -errno;
    unlock(folder, lock);
    return status;
}

int draft_publish(struct image_draft *draft, const struct image *image, struct error *error)
{
    int status = write_out(draft, image) ?: give_name(draft);
    return status < 0 ? fail_to_store(draft, status, error) : 0;
}

void draft_close(struct image_draft *draft)
{
    if (!draft->is_open)
        return;
    remove_all(AT_FDCWD, draft->work.text); /* the slow part, so not under the lock */
    close_fd(&draft->settings_fd);
    lock_and_sweep(draft->tenant_fd);
    tree_collect_garbage(draft->places);
    close_fd(&draft->tenant_fd);
    draft->is_open = false;
}

/* -ESTALE if the folder was swept after its link was read. */
static int hold(const char *folder, struct error *error)
{
    struct path path;
    struct stat status;
    TRY(path_format(&path, error, "%s/image.json", folder));
    AUTO_CLOSE int fd = open(path.text, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) == 0 && stat(path.text, &status) == 0)
        return take_fd(&fd);
    if (errno == ENOENT || errno == EWOULDBLOCK)
        return -ESTALE;
    return fail_errno(error, "cannot read %s", path.text);
}

int store_find(struct image *image, const struct places *places, const char *tenant,
               const char *name, struct error *error)
{
    struct path home, link, folder;
    if (!text_is_name(name))
        return -ENOENT;
    TRY(tenant_path(&home, places, tenant, error));
    TRY(path_format(&link, error, "%s/%s", home.text, name));
    for (int attempt = 0; attempt < FIND_ATTEMPTS; attempt++) {
        char id[ID_DIGITS + 3];
        int status = read_id(AT_FDCWD, link.text, id);
        if (status < 0)
            return fail(error, -status, "cannot read %s: %s", link.text, strerror(-status));
        TRY(path_format(&folder, error, "%s/%s", home.text, id));
        int fd = hold(folder.text, error);
        if (fd == -ESTALE)
            continue;
        TRY(fd);
        image->is_held = true;
        image->hold_fd = fd;
        return image_load(image, folder.text, error);
    }
    return fail(error, EINVAL, "the image '%s' is damaged: build or import it again", name);
}

bool store_has(const struct places *places, const char *tenant, const char *name)
{
    struct path home, link;
    struct error unused;
    char id[ID_DIGITS + 3];
    return text_is_name(name) && tenant_path(&home, places, tenant, &unused) == 0 &&
           path_format(&link, &unused, "%s/%s", home.text, name) == 0 &&
           read_id(AT_FDCWD, link.text, id) != -ENOENT;
}

static DIR *list_tenants(const struct places *places)
{
    struct path path;
    struct error unused;
    return path_format(&path, &unused, "%s/" STORE_FOLDER, places->state.text) < 0
               ? NULL
               : opendir(path.text);
}

bool store_any_tenant_has(const struct places *places, const char *name)
{
    CLEANUP(folder_close) DIR *tenants = list_tenants(places);
    for (const char *tenant; (tenant = folder_next(tenants));)
        if (store_has(places, tenant, name))
            return true;
    return false;
}

static int compare_names(const void *one, const void *other)
{
    return strcmp(*(char *const *)one, *(char *const *)other);
}

int store_list(struct texts *names, const struct places *places, const char *tenant,
               struct error *error)
{
    struct path home;
    TRY(tenant_path(&home, places, tenant, error));
    CLEANUP(folder_close) DIR *listing = opendir(home.text);
    if (!listing && errno != ENOENT)
        return fail_errno(error, "cannot list %s", home.text);
    size_t first = names->count;
    for (const char *name; (name = folder_next(listing));)
        if (text_is_name(name) && texts_add(names, name) < 0)
            return fail(error, ENOMEM, "out of memory");
    if (names->count > first)
        qsort(names->items + first, names->count - first, sizeof(char *), compare_names);
    return 0;
}

static int fail_to_remove(const struct places *places, const char *tenant, const char *name,
                          struct error *error)
{
    if (tenant != store_shared && store_has(places, store_shared, name))
        return fail(error, EPERM, "'%s' is a shared image: add --shared to remove it for all",
                    name);
    if (builtin_exists(places, name))
        return fail(error, EPERM, "'%s' is a built-in image, which cannot be removed", name);
    return image_fail_missing(tenant, name, error);
}

int store_remove(const struct places *places, const char *tenant, const char *name,
                 struct error *error)
{
    struct path home;
    TRY(tenant_path(&home, places, tenant, error));
    if (!text_is_name(name))
        return image_fail_missing(tenant, name, error);
    AUTO_CLOSE int folder = open(home.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || unlinkat(folder, name, 0) < 0 || fsync(folder) < 0)
        return errno == ENOENT ? fail_to_remove(places, tenant, name, error)
                               : fail_errno(error, "cannot remove %s/%s", home.text, name);
    lock_and_sweep(folder);
    tree_collect_garbage(places);
    return 0;
}

unsigned store_collect_garbage(const struct places *places)
{
    CLEANUP(folder_close) DIR *tenants = list_tenants(places);
    unsigned removed = 0;
    for (const char *name; (name = folder_next(tenants));) {
        AUTO_CLOSE int fd = openat(dirfd(tenants), name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        removed += fd < 0 ? 0 : lock_and_sweep(fd);
    }
    return removed;
}
