#include "mayfly/fronts/service/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <string.h>

#include "mayfly/common/text.h"
#include "mayfly/fronts/service/feed.h"
#include "mayfly/fronts/service/unpacked.h"
#include "mayfly/run/files.h"
#include "vmm/base/io.h"

static void archive_release(struct archive **archive)
{
    if (*archive)
        archive_free(*archive);
}

static void free_writer(void *writer)
{
    archive_write_fail(writer); /* or it would pad a file that is not whole */
    archive_write_free(writer);
}

static la_ssize_t add_to_feed(struct archive *writer, void *feed, const void *data, size_t size)
{
    (void)writer;
    return bytes_append(&((struct feed *)feed)->ready, data, size) < 0 ? -1 : (la_ssize_t)size;
}

static int write_header(struct archive *writer, const struct file_reader *reader)
{
    const char *below = strchr(reader->path, '/');
    bool is_file = reader->entry.kind == ENTRY_FILE;
    if (!below || (!is_file && reader->entry.kind != ENTRY_FOLDER))
        return is_file ? -EPROTO : 0;
    struct archive_entry *entry = archive_entry_new();
    if (!entry)
        return -ENOMEM;
    archive_entry_set_pathname(entry, below + 1);
    archive_entry_set_mode(entry, (is_file ? AE_IFREG : AE_IFDIR) | (reader->entry.mode & 0777));
    archive_entry_set_size(entry, (la_int64_t)reader->left);
    archive_entry_set_mtime(entry, reader->modified_ns / NS_PER_SECOND, 0);
    int status = archive_write_header(writer, entry);
    archive_entry_free(entry);
    return status < ARCHIVE_WARN ? -EIO : 0;
}

static int fill_archive(struct feed *feed)
{
    struct sandbox_feed *self = (struct sandbox_feed *)feed;
    struct archive *writer = self->state;
    const void *data;
    ssize_t size = file_reader_read(&self->reader, &data);
    if (size != 0)
        return size < 0 || archive_write_data(writer, data, (size_t)size) != size ? -EIO : 0;
    int found = file_reader_next(&self->reader);
    if (found != 0)
        return found < 0 ? found : write_header(writer, &self->reader);
    return archive_write_close(writer) == ARCHIVE_OK ? 1 : -EIO;
}

int tar_reply(struct request *request, const char *path, const char *user)
{
    AUTO_SANDBOX_FEED(feed);
    TRY(sandbox_feed_begin(&feed, request, fill_archive));
    struct sandbox_call *call = &feed->call;
    TRY(sandbox_call_act_as(call, user));
    TRY(sandbox_call_blame(call, file_reader_open(&feed->reader, &call->job, path, ENTRY_FOLDER,
                                                  &call->front, &call->result)));
    struct archive *writer = feed->state = archive_write_new();
    if (!writer)
        return -ENOMEM;
    feed->free_state = free_writer;
    /* GNU's format takes a name as the bytes that it is. */
    if (archive_write_set_format_gnutar(writer) != ARCHIVE_OK ||
        archive_write_set_bytes_per_block(writer, 0) != ARCHIVE_OK ||
        archive_write_open(writer, &feed->feed, NULL, add_to_feed, NULL) != ARCHIVE_OK)
        return -ENOMEM;
    return sandbox_feed_reply(&feed, "application/x-tar", 0);
}

static int refuse_archive(struct request *request, struct archive *reader)
{
    return refuse(request, PROBLEM_BAD_REQUEST, "the body is not a whole, plain tar archive: %s",
                  archive_error_string(reader) ?: "it is damaged");
}

static int unpack_entry(struct unpacked *unpacked, struct archive *reader,
                        struct archive_entry *entry, const char *folder)
{
    struct sandbox_call *call = unpacked->call;
    const char *name = archive_entry_pathname(entry) ?: "", *target = archive_entry_symlink(entry);
    mode_t type = archive_entry_hardlink(entry) ? 0 : archive_entry_filetype(entry);
    struct path path;
    TRY(sandbox_call_blame(call, files_make_absolute(&path, folder, name, &call->result)));
    const char *below = path.text + strlen(folder) - (folder[1] == '\0');
    if (name[0] == '/' || strstr(below, "/../") || strcmp(strrchr(path.text, '/'), "/..") == 0)
        return refuse(call->request, PROBLEM_BAD_REQUEST, "the archive's '%s' leads outside it",
                      escaped(name).text);
    if (type != AE_IFREG && type != AE_IFDIR && (type != AE_IFLNK || !target || !target[0]))
        return refuse(call->request, PROBLEM_BAD_REQUEST,
                      "the archive's '%s' is not a file, folder or symbolic link",
                      escaped(name).text);

    TRY(unpacked_add(unpacked, path.text, type | (archive_entry_perm(entry) & 0777)));
    struct listed_file *file = &unpacked->files.items[unpacked->files.count - 1];
    file->has_time = archive_entry_mtime_is_set(entry);
    file->modified_ns = timespec_to_ns(
        (struct timespec){archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)});
    if (type != AE_IFREG)
        return type == AE_IFLNK ? unpacked_append(unpacked, target, strnlen(target, PATH_MAX)) : 0;
    char piece[64 << 10];
    la_ssize_t size;
    while ((size = archive_read_data(reader, piece, sizeof piece)) > 0)
        TRY(unpacked_append(unpacked, piece, (size_t)size));
    return size < 0 ? refuse_archive(call->request, reader) : 0;
}

/* libarchive keeps a whole header in memory, and a sparse file's may be of any size. */
#define MAX_HEADER_BYTES (1 << 20)
#define READ_BYTES (64 << 10)

struct body_source {
    const struct bytes *body;
    size_t offset;
    size_t limit; /* the offset that reading may not pass */
};

static la_ssize_t read_body(struct archive *reader, void *context, const void **data)
{
    struct body_source *source = context;
    size_t size = MIN(source->body->size - source->offset, READ_BYTES);
    if (source->offset > source->limit) {
        archive_set_error(reader, EFBIG, "a header is larger than 1M");
        return -1;
    }
    *data = source->body->data + source->offset;
    source->offset += size;
    return (la_ssize_t)size;
}

static int next_header(struct archive *reader, struct body_source *source,
                       struct archive_entry **entry)
{
    source->limit = source->offset + MAX_HEADER_BYTES;
    int status = archive_read_next_header(reader, entry);
    source->limit = SIZE_MAX;
    return status;
}

int tar_put(struct sandbox_call *call, const char *path)
{
    struct request *request = call->request;
    struct path folder;
    TRY(sandbox_call_blame(call, files_make_absolute(&folder, JOB_FOLDER, path, &call->result)));
    TRY(request_make_room(request));
    CLEANUP(unpacked_free) struct unpacked unpacked = {.call = call};
    TRY(unpacked_add(&unpacked, folder.text, S_IFDIR | 0755));
    {
        CLEANUP(archive_release) struct archive *reader = archive_read_new();
        if (!reader || archive_read_support_format_tar(reader) != ARCHIVE_OK)
            return -ENOMEM;
        struct archive_entry *entry;
        struct body_source source = {&request->body, .limit = MAX_HEADER_BYTES};
        int status = archive_read_open(reader, &source, NULL, read_body, NULL);
        while (status >= ARCHIVE_WARN &&
               (status = next_header(reader, &source, &entry)) != ARCHIVE_EOF)
            if (status >= ARCHIVE_WARN)
                TRY(unpack_entry(&unpacked, reader, entry, folder.text));
        if (status != ARCHIVE_EOF)
            return refuse_archive(request, reader);
    }
    return unpacked_put(&unpacked);
}
