#include "mayfly/sandbox/snapshot_store.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "mayfly/common/files.h"
#include "mayfly/common/json.h"
#include "mayfly/common/text.h"
#include "mayfly/sandbox/listing.h"
#include "mayfly/sandbox/manifest.h"

/* No snapshot's name begins like this. */
#define DRAFT_PREFIX ".draft-"

static int open_folder(int parent, const char *name)
{
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

/* Looking creates nothing. With no tenant, this is the folder of all tenants. */
static int open_tenant(const struct places *places, const char *tenant)
{
    struct path path;
    struct error unused;
    if (tenant && !text_is_name(tenant))
        return -ENOENT;
    TRY(path_format(&path, &unused, "%s/" SNAPSHOT_FOLDER "/%s", places->state.text, tenant ?: ""));
    return open_folder(AT_FDCWD, path.text);
}

static void name_draft(char *name, size_t capacity)
{
    char digits[13];
    text_random_id(digits, sizeof digits - 1);
    snprintf(name, capacity, DRAFT_PREFIX "%s", digits);
}

/* The tenant's folder is locked meanwhile, so that no draft is seen before its own lock is on. */
static unsigned sweep_drafts(int tenant)
{
    CLEANUP(folder_close) DIR *listing = flock(tenant, LOCK_EX) < 0 ? NULL : folder_list(tenant);
    unsigned removed = 0;
    for (const char *name; (name = folder_next(listing));) {
        if (strncmp(name, DRAFT_PREFIX, strlen(DRAFT_PREFIX)) != 0)
            continue;
        AUTO_CLOSE int draft = open_folder(tenant, name);
        if (draft >= 0 && flock(draft, LOCK_EX | LOCK_NB) == 0)
            removed += remove_all(tenant, name) == 0;
    }
    flock(tenant, LOCK_UN);
    return removed;
}

static int make_draft(struct snapshot_draft *draft)
{
    name_draft(draft->folder_name, sizeof draft->folder_name);
    if (flock(draft->tenant_fd, LOCK_SH) < 0 ||
        mkdirat(draft->tenant_fd, draft->folder_name, 0700) < 0)
        return -errno;
    TRY(draft->folder_fd = open_folder(draft->tenant_fd, draft->folder_name));
    if (flock(draft->folder_fd, LOCK_EX) < 0 || flock(draft->tenant_fd, LOCK_UN) < 0)
        return -errno;
    draft->state_fd = openat(draft->folder_fd, frozen_part_names[FROZEN_STATE],
                             O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return draft->state_fd < 0 ? -errno : 0;
}

static int fail_as_taken(const char *name, struct error *error)
{
    return fail(
        error, EEXIST,
        "there is a snapshot '%s' already: choose another name, or `mayfly snapshots rm %s`", name,
        name);
}

int snapshot_begin(struct snapshot_draft *draft, const struct places *places, const char *tenant,
                   const char *name, struct error *error)
{
    if (!text_is_name(name) || !text_is_name(tenant))
        return fail(error, EINVAL, "'%s' cannot name a snapshot: use " NAME_RULE,
                    escaped(name).text);
    struct path folder;
    TRY(path_format(&folder, error, SNAPSHOT_FOLDER "/%s", tenant));
    TRY(draft->tenant_fd = places_open_state(places, folder.text, error));
    draft->name = name;
    if (faccessat(draft->tenant_fd, name, F_OK, 0) == 0)
        return fail_as_taken(name, error);
    sweep_drafts(draft->tenant_fd);
    int status = make_draft(draft);
    if (status < 0)
        return fail(error, -status, "cannot write a snapshot in %s/%s: %s", places->state.text,
                    folder.text, strerror(-status));
    return 0;
}

int snapshot_commit(struct snapshot_draft *draft, const char *sandbox, const struct setup *setup,
                    const struct frozen *frozen, struct error *error)
{
    int status = manifest_write(draft->folder_fd, sandbox, setup, frozen, error);
    if (status < 0)
        return fail_within(error, status, "cannot write the snapshot '%s'", draft->name);
    /* A folder that holds files is never replaced. */
    if (renameat(draft->tenant_fd, draft->folder_name, draft->tenant_fd, draft->name) < 0)
        return errno == ENOTEMPTY || errno == EEXIST
                   ? fail_as_taken(draft->name, error)
                   : fail_errno(error, "cannot name the snapshot '%s'", draft->name);
    close_fd(&draft->folder_fd);
    /* The tenant's folder may be as new as the snapshot. */
    AUTO_CLOSE int all = open_folder(draft->tenant_fd, "..");
    if (fsync(draft->tenant_fd) < 0 || fsync(all) < 0)
        return fail_errno(error, "the snapshot '%s' may not survive a crash", draft->name);
    return 0;
}

void snapshot_draft_close(struct snapshot_draft *draft)
{
    if (draft->folder_fd >= 0)
        remove_all(draft->tenant_fd, draft->folder_name);
    close_fd(&draft->state_fd);
    close_fd(&draft->folder_fd);
    close_fd(&draft->tenant_fd);
}

static int open_named(int tenant, const char *name, struct error *error)
{
    int folder = !text_is_name(name) ? -ENOENT : tenant < 0 ? tenant : open_folder(tenant, name);
    if (folder == -ENOENT)
        return fail(error, ENOENT, "there is no snapshot '%s': `mayfly snapshots` lists yours",
                    escaped(name).text);
    if (folder < 0)
        return fail(error, -folder, "cannot open the snapshot '%s': %s", name, strerror(-folder));
    return folder;
}

int snapshot_open(const struct places *places, const char *tenant, const char *name,
                  struct setup *setup, struct frozen *frozen, struct error *error)
{
    AUTO_CLOSE int parent = open_tenant(places, tenant);
    AUTO_CLOSE int folder = open_named(parent, name, error);
    TRY(folder);
    struct error cause;
    json_auto_t *manifest = NULL;
    int status = manifest_read(folder, tenant, &manifest, &cause);
    if (status == 0 && setup_read(setup, manifest) < 0)
        status = fail(&cause, EBADMSG, "is damaged: its manifest lacks a setting");
    status = status ?: manifest_open_parts(folder, manifest, frozen, &cause);
    if (status == -EBADMSG)
        return fail(error, EBADMSG,
                    "snapshot '%s' %s; restore %s/" SNAPSHOT_FOLDER "/%s/%s from a copy, or make "
                    "it again",
                    name, cause.text, places->state.text, tenant, name);
    return status < 0 ? fail(error, -status, "snapshot '%s' %s", name, cause.text) : 0;
}

static json_t *describe(int folder, const char *tenant, const char *name)
{
    struct error problem = {"is damaged: its manifest lacks a setting"};
    json_auto_t *manifest = NULL;
    CLEANUP(setup_free) struct setup setup = {0};
    json_int_t bytes = (json_int_t)manifest_stored_bytes(folder);
    if (manifest_read(folder, tenant, &manifest, &problem) < 0 || setup_read(&setup, manifest) < 0)
        return json_pack("{ss ss sI ss+}", "name", name, "tenant", tenant, "size_bytes", bytes,
                         "problem", "it ", problem.text);
    json_t *created = listing_time(json_integer_value(json_object_get(manifest, "created_ns")));
    return listing_add_setup(json_pack("{ss so sI sO*}", "name", name, "created", created,
                                       "size_bytes", bytes, "sandbox",
                                       json_object_get(manifest, "sandbox")),
                             &setup);
}

static int list_tenant(int all, const char *tenant, json_t *array)
{
    AUTO_CLOSE int parent = text_is_name(tenant) ? open_folder(all, tenant) : -ENOENT;
    if (parent < 0)
        return parent == -ENOENT || parent == -ENOTDIR ? 0 : parent;
    CLEANUP(folder_close) DIR *listing = folder_list(parent);
    for (const char *name; (name = folder_next(listing));) {
        AUTO_CLOSE int folder = text_is_name(name) ? open_folder(parent, name) : -1;
        if (folder >= 0)
            TRY(listing_insert(array, describe(folder, tenant, name), "name"));
    }
    return 0;
}

int snapshot_list(const struct places *places, const char *tenant, json_t *array,
                  struct error *error)
{
    AUTO_CLOSE int all = open_tenant(places, NULL);
    int status = all < 0 ? all : tenant ? list_tenant(all, tenant, array) : 0;
    CLEANUP(folder_close) DIR *listing = tenant ? NULL : folder_list(all);
    for (const char *name; status == 0 && (name = folder_next(listing));)
        status = list_tenant(all, name, array);
    if (status < 0 && status != -ENOENT)
        return fail(error, -status, "cannot list the snapshots in %s: %s", places->state.text,
                    strerror(-status));
    return 0;
}

int snapshot_describe(const struct places *places, const char *tenant, const char *name,
                      json_t **object, struct error *error)
{
    AUTO_CLOSE int parent = open_tenant(places, tenant);
    AUTO_CLOSE int folder = open_named(parent, name, error);
    TRY(folder);
    return (*object = describe(folder, tenant, name)) ? 0 : -ENOMEM;
}

uint64_t snapshot_total_bytes(const struct places *places, const char *tenant)
{
    AUTO_CLOSE int parent = open_tenant(places, tenant);
    CLEANUP(folder_close) DIR *listing = folder_list(parent);
    uint64_t bytes = 0;
    for (const char *name; (name = folder_next(listing));) {
        AUTO_CLOSE int folder = text_is_name(name) ? open_folder(parent, name) : -1;
        bytes += folder < 0 ? 0 : manifest_stored_bytes(folder);
    }
    return bytes;
}

struct timespec snapshot_last_change(const struct places *places, const char *tenant)
{
    AUTO_CLOSE int parent = open_tenant(places, tenant);
    struct stat folder;
    return parent < 0 || fstat(parent, &folder) < 0 ? (struct timespec){0} : folder.st_mtim;
}

int snapshot_remove(const struct places *places, const char *tenant, const char *name,
                    struct error *error)
{
    AUTO_CLOSE int parent = open_tenant(places, tenant);
    AUTO_CLOSE int folder = open_named(parent, name, error);
    TRY(folder);
    char doomed[24];
    name_draft(doomed, sizeof doomed);
    if (renameat(parent, name, parent, doomed) < 0)
        return fail_errno(error, "cannot remove the snapshot '%s'", name);
    sweep_drafts(parent);
    return 0;
}

unsigned snapshot_collect_garbage(const struct places *places)
{
    AUTO_CLOSE int all = open_tenant(places, NULL);
    CLEANUP(folder_close) DIR *listing = folder_list(all);
    unsigned removed = 0;
    for (const char *name; (name = folder_next(listing));) {
        AUTO_CLOSE int tenant = open_folder(all, name);
        removed += sweep_drafts(tenant);
    }
    return removed;
}
