#include "guest/init/files_out.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <linux/magic.h>

#include "guest/init/file_tree.h"
#include "guest/init/stream.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"

/* Each level holds a descriptor and a buffer, so there is a bound whatever the host allows. */
#define MAX_DEPTH 512

/* O_NONBLOCK, in case a running job has just swapped the file for a FIFO. */
#define READ_FLAGS (O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

struct level {
    DIR *folder;
    size_t path_length;
    bool is_unsent; /* an old folder is sent only if it holds something new */
    mode_t mode;
    struct timespec modified;
};

struct output_walk {
    struct channel *channel;
    struct inventory *stock;       /* if set, entries go here and none is sent */
    const struct inventory *known; /* if set, what is in it is passed over */
    uint64_t bytes_left;
    uint64_t entries_left;
    size_t max_depth;
    bool with_times;
    bool stopped;
    size_t depth; /* the folders that are open */
    struct level levels[MAX_DEPTH + 1];
    size_t path_length;
    char path[ENTRY_MAX_PATH + 1 + NAME_MAX];
};

/* The arrays are left as they are: clearing them would touch pages that most jobs never need. */
static void walk_begin(struct output_walk *walk, struct channel *channel,
                       const struct files_wanted *wanted)
{
    const struct frame_fetch *limits = &wanted->limits;
    walk->channel = channel;
    walk->stock = NULL;
    walk->known = NULL;
    walk->bytes_left = limits->bytes ? limits->bytes : UINT64_MAX;
    walk->entries_left = limits->entries ? limits->entries : UINT64_MAX;
    walk->max_depth = limits->depth ? MIN(limits->depth, MAX_DEPTH) : MAX_DEPTH;
    walk->with_times = wanted->with_times;
    walk->stopped = false;
    walk->depth = 0;
    walk->path_length = 0;
}

static int send_entry(struct output_walk *walk, enum entry_kind kind, mode_t mode, uint64_t size)
{
    struct frame_entry entry = {.kind = kind, .mode = mode & ACCESSPERMS, .size = size};
    TRY(channel_queue_parts(walk->channel, FRAME_ENTRY, &entry, sizeof entry, walk->path,
                            MIN(walk->path_length, ENTRY_MAX_PATH)));
    return stream_relieve(walk->channel);
}

static int send_time(struct output_walk *walk, struct timespec modified)
{
    const struct frame_time time = {timespec_to_ns(modified)};
    return walk->with_times ? channel_queue(walk->channel, FRAME_TIME, &time, sizeof time) : 0;
}

static int send_folder(struct output_walk *walk, mode_t mode, struct timespec modified)
{
    TRY(send_time(walk, modified));
    return send_entry(walk, ENTRY_FOLDER, mode, 0);
}

static int send_data(struct channel *channel, int file, uint64_t size)
{
    while (size > 0) {
        size_t wanted = MIN(size, STREAM_CHUNK);
        uint8_t *payload = channel_reserve(channel, wanted);
        if (!payload)
            return -ENOMEM;
        ssize_t got = read(file, payload, wanted);
        if (got < 0)
            return -errno;
        /* A running job has cut the file short, but its size is already promised. */
        if (got == 0)
            memset(payload, 0, wanted);
        size_t length = got == 0 ? wanted : (size_t)got;
        channel_commit(channel, FRAME_DATA, length);
        TRY(stream_relieve(channel));
        size -= length;
    }
    return 0;
}

#define MAX_GENERATED_BYTES (4 << 20)

/* The kernel's own files claim to be empty, or in /sys a page long, so they are read first. */
static int copy_if_generated(int file, struct stat *status)
{
    struct statfs system;
    bool is_in_sys = fstatfs(file, &system) == 0 && system.f_type == SYSFS_MAGIC;
    if (!is_in_sys && (status->st_size > 0 || pread(file, &(char){0}, 1, 0) == 0))
        return 0;
    AUTO_CLOSE int copy = memfd_create("generated", MFD_CLOEXEC);
    char piece[4096];
    ssize_t size;
    for (status->st_size = 0; (size = read(file, piece, sizeof piece)) > 0;) {
        status->st_size += size;
        if (status->st_size > MAX_GENERATED_BYTES)
            return -EFBIG;
        TRY(write_all(copy, piece, (size_t)size));
    }
    return size < 0 || lseek(copy, 0, SEEK_SET) < 0 || dup2(copy, file) < 0 ? -errno : 0;
}

static int send_file(struct output_walk *walk, int parent, const char *name)
{
    struct stat status;
    AUTO_CLOSE int file = openat(parent, name, READ_FLAGS);
    if (file < 0 || fstat(file, &status) < 0 || !S_ISREG(status.st_mode) ||
        copy_if_generated(file, &status) < 0)
        return send_entry(walk, ENTRY_SPECIAL, 0, 0);
    uint64_t size = (uint64_t)status.st_size;
    if (size > walk->bytes_left)
        return send_entry(walk, ENTRY_PAST_LIMIT, 0, 0);
    walk->bytes_left -= size;
    TRY(send_time(walk, status.st_mtim));
    TRY(send_entry(walk, ENTRY_FILE, status.st_mode, size));
    return send_data(walk->channel, file, size);
}

static bool descend(struct output_walk *walk, int parent, const char *name)
{
    DIR *folder = file_tree_open(parent, name);
    if (!folder)
        return false;
    walk->levels[walk->depth++] =
        (struct level){.folder = folder, .path_length = walk->path_length};
    return true;
}

static int send_unsent_folders(struct output_walk *walk)
{
    size_t length = walk->path_length;
    for (size_t i = 0; i < walk->depth && walk->entries_left > 0; i++) {
        struct level *level = &walk->levels[i];
        if (!level->is_unsent)
            continue;
        level->is_unsent = false;
        walk->entries_left--;
        walk->path_length = level->path_length;
        TRY(send_folder(walk, level->mode, level->modified));
    }
    walk->path_length = length;
    return 0;
}

/* Returns 1 if the entry is not to be sent. */
static int pass_over(struct output_walk *walk, int parent, const char *name, size_t names)
{
    struct stat status;
    if ((!walk->stock && !walk->known) || fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return walk->stock != NULL;
    if (walk->stock)
        TRY(inventory_add(walk->stock, walk->path, walk->path_length, &status));
    else if (!inventory_has(walk->known, walk->path, walk->path_length, &status))
        return 0;
    if (S_ISDIR(status.st_mode) && names <= walk->max_depth &&
        walk->path_length <= ENTRY_MAX_PATH && descend(walk, parent, name)) {
        walk->levels[walk->depth - 1].is_unsent = true;
        walk->levels[walk->depth - 1].mode = status.st_mode;
        walk->levels[walk->depth - 1].modified = status.st_mtim;
    }
    return 1;
}

/* Sends the entry `name`, whose path has `names` names. A folder becomes the deepest level. */
static int visit(struct output_walk *walk, int parent, const char *name, size_t names)
{
    if (walk->path_length > 0)
        walk->path[walk->path_length++] = '/';
    size_t length = strnlen(name, NAME_MAX);
    memcpy(walk->path + walk->path_length, name, length);
    walk->path_length += length;

    int passed = pass_over(walk, parent, name, names);
    if (passed != 0)
        return MIN(passed, 0);
    TRY(send_unsent_folders(walk));
    walk->stopped = walk->entries_left-- == 0;
    if (walk->stopped || names > walk->max_depth || walk->path_length > ENTRY_MAX_PATH)
        return send_entry(walk, ENTRY_PAST_LIMIT, 0, 0);
    struct stat status;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return send_entry(walk, ENTRY_SPECIAL, 0, 0);
    if (S_ISREG(status.st_mode))
        return send_file(walk, parent, name);
    if (S_ISDIR(status.st_mode) && descend(walk, parent, name))
        return send_folder(walk, status.st_mode, status.st_mtim);
    return send_entry(walk, S_ISLNK(status.st_mode) ? ENTRY_LINK : ENTRY_SPECIAL, 0, 0);
}

/* Visits all that is below the open levels and closes them, which is all it does after a failure.
 */
static int walk_finish(struct output_walk *walk, int status)
{
    size_t top_names = walk->path_length > 0 ? 1 : 0;
    while (walk->depth > 0) {
        struct level *level = &walk->levels[walk->depth - 1];
        const struct dirent *entry = status < 0 || walk->stopped ? NULL : readdir(level->folder);
        if (!entry) {
            closedir(level->folder);
            walk->depth--;
        } else if (!file_name_is_dots(entry->d_name)) {
            walk->path_length = level->path_length;
            status = visit(walk, dirfd(level->folder), entry->d_name, top_names + walk->depth);
        }
    }
    return status;
}

static int send_results(struct output_walk *walk)
{
    return descend(walk, AT_FDCWD, JOB_OUT_FOLDER) ? walk_finish(walk, 0) : 0;
}

static int send_path(struct output_walk *walk, const char *path)
{
    AUTO_FREE char *folder = strdup(path);
    if (!folder)
        return -ENOMEM;
    for (size_t length = strlen(folder); length > 1 && folder[length - 1] == '/';)
        folder[--length] = '\0';
    char *name = strrchr(folder, '/');
    if (path[0] != '/' || name[1] == '\0' || file_name_is_dots(name + 1))
        return -EINVAL;
    *name++ = '\0';
    struct stat status;
    AUTO_CLOSE int parent = open(folder[0] ? folder : "/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (parent < 0 || fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    if (!S_ISLNK(status.st_mode)) {
        AUTO_CLOSE int readable = openat(parent, name, READ_FLAGS);
        if (readable < 0 && errno == EACCES)
            return -EACCES;
    }
    return walk_finish(walk, visit(walk, parent, name, 1));
}

static int send_target(struct output_walk *walk, const char *path)
{
    AUTO_FREE char *target = realpath(path, NULL);
    return target ? send_path(walk, target) : -errno;
}

/* Without a path, sends the job's results. */
static int send_as(const struct user *user, struct output_walk *walk, const char *path,
                   bool follows_path, struct error *error)
{
    int status = user_borrow_file_rights(user);
    if (status == 0) {
        status = path ? (follows_path ? send_target : send_path)(walk, path) : send_results(walk);
        user_return_file_rights();
    }
    if (status < 0)
        return fail(error, -status, "cannot read %.800s in the sandbox: %s",
                    path ? path : JOB_OUT_FOLDER, strerror(-status));
    return 0;
}

int files_out_take_stock(struct inventory *inventory, const struct user *user, struct error *error)
{
    struct output_walk walk;
    walk_begin(&walk, NULL, &(struct files_wanted){0});
    walk.stock = inventory;
    TRY(send_as(user, &walk, NULL, false, error));
    inventory_seal(inventory);
    return 0;
}

int files_out_send_results(struct channel *channel, const struct files_wanted *wanted,
                           const struct inventory *known, const struct user *user,
                           struct error *error)
{
    struct output_walk walk;
    walk_begin(&walk, channel, wanted);
    walk.known = known->count > 0 ? known : NULL;
    return send_as(user, &walk, NULL, false, error);
}

int files_out_send_path(struct channel *channel, const char *path,
                        const struct files_wanted *wanted, const struct user *user,
                        struct error *error)
{
    struct output_walk walk;
    walk_begin(&walk, channel, wanted);
    return send_as(user, &walk, path, wanted->follows_path, error);
}
