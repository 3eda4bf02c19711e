#include "mayfly/agent/upload.h"

#include <fcntl.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>

#include "mayfly/common/places.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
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

static int send_to_agent(struct link *link, const struct upload_entry *entry)
{
    link_allow_for_file(link);
    link_allow_for_bytes(link, entry->size);
    const struct frame_time time = {entry->modified_ns};
    if (entry->has_time && link->agent_version >= PROTOCOL_FAITHFUL_FILES)
        TRY(link_send(link, FRAME_TIME, &time, sizeof time));
    const struct frame_entry head = {
        .kind = S_ISDIR(entry->mode)   ? ENTRY_FOLDER
                : S_ISLNK(entry->mode) ? ENTRY_LINK
                                       : ENTRY_FILE,
        .mode = entry->mode & ~(mode_t)S_IFMT,
        .size = entry->size,
    };
    return link_send_parts(link, FRAME_ENTRY, &head, sizeof head, entry->path, strlen(entry->path));
}

static int send_entry(struct upload *upload, struct upload_entry entry)
{
    struct result *result = result_of(upload);
    if (++upload->entries > MAX_FILES_IN)
        return result_fail(result, VERDICT_INVALID,
                           "there are more than %d files to copy in: pack them in an archive",
                           MAX_FILES_IN);
    if (entry.size > upload->max_bytes - upload->bytes) {
        result->os_error = ENOSPC;
        return result_fail(result, VERDICT_INVALID,
                           "the files to copy in do not fit the job's disk of %s: raise --disk",
                           format_size(upload->max_bytes).text);
    }
    if (strlen(entry.path) > ENTRY_MAX_PATH)
        return refuse(upload, "a file", "its path is too long");
    upload->bytes += entry.size;
    entry.mode = (entry.mode & ~(mode_t)(S_ISUID | S_ISGID | S_ISVTX)) | upload->entry_flags;
    return upload->sink ? upload->sink->entry(upload->sink->context, &entry)
                        : send_to_agent(upload->link, &entry);
}

static int send_found_entry(struct upload *upload, const FTSENT *found, const char *path,
                            uint64_t size)
{
    const struct stat *status = found->fts_statp;
    mode_t mode = status->st_mode | (found->fts_level > 0 ? ENTRY_KEEPS_FOLDER_TIME : 0);
    return send_entry(
        upload, (struct upload_entry){path, mode, size, true, timespec_to_ns(status->st_mtim)});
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
    TRY(send_entry(upload, (struct upload_entry){file->path, file->mode,
                                                 content->size + file->captured.size,
                                                 file->has_time, file->modified_ns}));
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
    TRY(send_found_entry(upload, found, path, left));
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
    TRY(send_found_entry(upload, found, path, (uint64_t)size));
    return send_data(upload, target, (size_t)size);
}

static int send_found(struct upload *upload, const FTSENT *found, const char *path)
{
    switch (found->fts_info) {
    case FTS_D:
        return send_found_entry(upload, found, path, 0);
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

static int send_listed(struct upload *upload, const struct listed_file *file, uint32_t flags)
{
    upload->entry_flags =
        flags | (file->mode & ENTRY_THROUGH_NO_LINK) | (upload->as_user ? ENTRY_AS_USER : 0);
    return file->host_path ? send_tree(upload, file) : send_content(upload, file);
}

int upload_files(struct upload *upload, const struct file_list *files)
{
    for (size_t i = 0; i < files->count; i++)
        TRY(send_listed(upload, &files->items[i], ENTRY_WRITES_OVER));
    return 0;
}

int upload_own_file(struct upload *upload, const struct listed_file *file)
{
    return send_listed(upload, file, 0);
}

int upload_input(struct link *link, const struct bytes *input)
{
    link_allow_for_bytes(link, input->size);
    TRY(link_send(link, FRAME_INPUT, &(struct frame_input){input->size},
                  sizeof(struct frame_input)));
    return sink_write_bytes((struct sink){send_piece, &(struct upload){.link = link}}, input);
}
