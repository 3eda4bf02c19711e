#include "mayfly/agent/upload.h"

#include <fcntl.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>

#include "mayfly/common/places.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/units.h"

static struct result *result_of(const struct upload *upload)
{
    return upload->sink ? upload->sink->result : upload->link->result;
}

static int send_data(struct upload *upload, const void *data, size_t size)
{
    return upload->sink ? upload->sink->data(upload->sink->context, data, size)
                        : link_send(upload->link, FRAME_DATA, data, size);
}

static int refuse(struct upload *upload, const char *path, const char *cause)
{
    return result_fail(result_of(upload), VERDICT_INVALID, "cannot copy in %s: %s", path, cause);
}

static int send_entry(struct upload *upload, enum entry_kind kind, const char *path, mode_t mode,
                      uint64_t size)
{
    struct result *result = result_of(upload);
    if (++upload->entries > MAX_FILES_IN)
        return result_fail(result, VERDICT_INVALID,
                           "there are more than %d files to copy in: pack them in an archive",
                           MAX_FILES_IN);
    if (size > upload->max_bytes - upload->bytes)
        return result_fail(result, VERDICT_INVALID,
                           "the files to copy in do not fit the job's disk of %s: raise --disk",
                           format_size(upload->max_bytes).text);
    if (strlen(path) > ENTRY_MAX_PATH)
        return refuse(upload, "a file", "its path is too long");
    upload->bytes += size;
    mode = (mode & 0777) | upload->entry_flags;
    mode_t type = kind == ENTRY_FOLDER ? S_IFDIR : kind == ENTRY_LINK ? S_IFLNK : S_IFREG;
    if (upload->sink)
        return upload->sink->entry(upload->sink->context, path, type | mode, size);
    link_allow_for_file(upload->link);
    link_allow_for_bytes(upload->link, size);
    struct frame_entry entry = {.kind = kind, .mode = mode, .size = size};
    return link_send_parts(upload->link, FRAME_ENTRY, &entry, sizeof entry, path, strlen(path));
}

static int send_piece(void *upload, const void *data, size_t size)
{
    for (size_t at = 0; at < size; at += FRAME_MAX_PAYLOAD)
        TRY(send_data(upload, (const char *)data + at, MIN(size - at, FRAME_MAX_PAYLOAD)));
    return 0;
}

static int send_captured(struct upload *upload, const struct blob *captured)
{
    struct result *result = result_of(upload);
    int status = blob_copy(captured, (struct sink){send_piece, upload});
    if (status < 0 && !result->message.text[0])
        result_fail(result, VERDICT_ERROR, "cannot read back a file: %s", strerror(-status));
    return status;
}

static int send_content(struct upload *upload, const struct listed_file *file)
{
    const struct bytes *content = &file->content;
    enum entry_kind kind = S_ISDIR(file->mode)   ? ENTRY_FOLDER
                           : S_ISLNK(file->mode) ? ENTRY_LINK
                                                 : ENTRY_FILE;
    TRY(send_entry(upload, kind, file->path, file->mode, content->size + file->captured.size));
    TRY(sink_write_bytes((struct sink){send_piece, upload}, content));
    return send_captured(upload, &file->captured);
}

static int send_regular(struct upload *upload, const FTSENT *found, const char *path)
{
    /* It may have become a link or a FIFO since it was listed. */
    int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | (found->fts_level > 0 ? O_NOFOLLOW : 0);
    AUTO_CLOSE int fd = open(found->fts_accpath, flags);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return refuse(upload, found->fts_path, strerror(errno));
    uint64_t left = (uint64_t)status.st_size;
    TRY(send_entry(upload, ENTRY_FILE, path, status.st_mode, left));
    AUTO_FREE char *piece = malloc(MIN(left + 1, FRAME_MAX_PAYLOAD));
    if (!piece)
        return result_blame(result_of(upload), VERDICT_ERROR, -ENOMEM);
    while (left > 0) {
        ssize_t size = TEMP_FAILURE_RETRY(read(fd, piece, MIN(left, FRAME_MAX_PAYLOAD)));
        if (size <= 0)
            return refuse(upload, found->fts_path, size ? strerror(errno) : "it shrank meanwhile");
        TRY(send_data(upload, piece, (size_t)size));
        left -= (uint64_t)size;
    }
    return 0;
}

static int send_link(struct upload *upload, const FTSENT *found, const char *path)
{
    char target[PATH_MAX];
    ssize_t size = readlink(found->fts_accpath, target, sizeof target);
    if (size < 0)
        return refuse(upload, found->fts_path, strerror(errno));
    TRY(send_entry(upload, ENTRY_LINK, path, 0777, (uint64_t)size));
    return send_data(upload, target, (size_t)size);
}

static int send_found(struct upload *upload, const FTSENT *found, const char *path)
{
    switch (found->fts_info) {
    case FTS_D:
        return send_entry(upload, ENTRY_FOLDER, path, found->fts_statp->st_mode, 0);
    case FTS_DP:
        return 0;
    case FTS_F:
        return send_regular(upload, found, path);
    case FTS_SL:
    case FTS_SLNONE:
        return send_link(upload, found, path);
    case FTS_DC:
        return refuse(upload, found->fts_path, "the folder holds itself");
    case FTS_DEFAULT:
        return refuse(upload, found->fts_path, "it is not a file, folder or link");
    default:
        return refuse(upload, found->fts_path, strerror(found->fts_errno));
    }
}

static void close_walk(FTS **walk)
{
    if (*walk)
        fts_close(*walk);
}

static int send_tree(struct upload *upload, const struct listed_file *file)
{
    char *roots[] = {file->host_path, NULL};
    CLEANUP(close_walk)
    FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    for (FTSENT *found; walk && (errno = 0, found = fts_read(walk));) {
        const char *below = found->fts_level > 0 ? found->fts_path + strlen(file->host_path) : "";
        below += strspn(below, "/");
        struct path path;
        struct error error;
        if (path_format(&path, &error, "%s%s%s", file->path, below[0] ? "/" : "", below) < 0)
            return refuse(upload, file->host_path, error.text);
        TRY(send_found(upload, found, path.text));
    }
    return errno ? refuse(upload, file->host_path, strerror(errno)) : 0;
}

int upload_file(struct upload *upload, const struct listed_file *file)
{
    upload->entry_flags = file->mode & ENTRY_THROUGH_NO_LINK;
    return file->host_path ? send_tree(upload, file) : send_content(upload, file);
}

int upload_files(struct upload *upload, const struct file_list *files)
{
    for (size_t i = 0; i < files->count; i++)
        TRY(upload_file(upload, &files->items[i]));
    return 0;
}
