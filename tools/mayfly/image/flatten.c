#include "mayfly/image/flatten.h"

#include <archive.h>
#include <archive_entry.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "mayfly/common/digest.h"
#include "mayfly/common/text.h"
#include "mayfly/image/gunzip.h"
#include "mayfly/image/xattrs.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"
#define AUFS_OWN ".wh..wh."
#define LATEST_TAR_TIME 077777777777LL
#define MAX_TAR_DEVICE 0777777  /* for the major number, and for the minor */
#define HELD_BYTES_AN_ENTRY 256 /* so that the limit on entries bounds memory too */

/* One reader decompresses and a second parses, so that the bytes between them can be hashed. */
struct layer_reader {
    struct flattener *flattener;
    const struct layer *layer;
    struct archive *stream, *tar;
    crypto_hash_sha256_state hash;
    bool ended, padded;
    int stream_status; /* a failure that `error` already explains */
    struct error *error;
};

static void reading_free(struct layer_reader *reading)
{
    archive_read_free(reading->tar);
    archive_read_free(reading->stream);
}

static int fail_damaged(struct layer_reader *reading, struct archive *archive)
{
    if (reading->stream_status < 0)
        return reading->stream_status;
    return fail(reading->error, EBADMSG, "it is truncated, damaged or not a tar archive (%s)",
                archive_error_string(archive) ?: "unreadable");
}

static int fail_too_large(struct layer_reader *reading)
{
    return fail(reading->error, EFBIG, "the image expands past the limit of %s: see --max-size",
                format_size(reading->flattener->limits.bytes).text);
}

static bool is_hashed(const struct layer *layer)
{
    return layer->diff_id && !layer->is_verified;
}

static ssize_t read_stream(struct layer_reader *reading, const void **block)
{
    size_t size = 0;
    la_int64_t offset;
    while (size == 0 && !reading->ended) {
        int status = archive_read_data_block(reading->stream, block, &size, &offset);
        reading->ended = status == ARCHIVE_EOF;
        if (status < ARCHIVE_OK)
            return reading->stream_status = fail_damaged(reading, reading->stream);
    }
    reading->flattener->stream_bytes += size;
    if (reading->flattener->stream_bytes > reading->flattener->limits.bytes)
        return reading->stream_status = fail_too_large(reading);
    if (size > 0 && is_hashed(reading->layer))
        crypto_hash_sha256_update(&reading->hash, *block, size);
    return size;
}

/* Some tools end a layer right after its last file's data. Its digest shows that it is whole. */
static la_ssize_t feed_tar(struct archive *tar, void *context, const void **block)
{
    static const char zeros[3 * 512];
    struct layer_reader *reading = context;
    (void)tar;
    ssize_t size = read_stream(reading, block);
    if (size != 0 || !reading->layer->diff_id || reading->padded)
        return MAX(size, -1);
    reading->padded = true;
    *block = zeros;
    return sizeof zeros;
}

static int open_readers(struct layer_reader *reading)
{
    struct archive *stream = reading->stream = archive_read_new();
    struct archive *tar = reading->tar = archive_read_new();
    if (!stream || !tar)
        return fail(reading->error, ENOMEM, "out of memory");
    crypto_hash_sha256_init(&reading->hash);
    archive_read_support_filter_zstd(stream);
    archive_read_support_filter_xz(stream);
    archive_read_support_filter_bzip2(stream);
    archive_read_support_format_raw(stream);
    archive_read_support_format_empty(stream);
    archive_read_support_format_tar(tar);
    struct archive_entry *entry;
    int status =
        gunzip_open(stream, reading->layer->fd) ?: archive_read_next_header(stream, &entry);
    if (status < ARCHIVE_OK)
        return fail_damaged(reading, stream);
    reading->ended = status == ARCHIVE_EOF;
    if (reading->ended && !reading->layer->diff_id)
        return fail(reading->error, EBADMSG, "it is empty");
    if (archive_read_open(tar, reading, NULL, feed_tar, NULL) != ARCHIVE_OK)
        return fail_damaged(reading, tar);
    return 0;
}

static int reserve(struct layer_reader *reading, uint64_t size)
{
    struct flattener *flattener = reading->flattener;
    if (size > flattener->limits.bytes - flattener->content_bytes)
        return fail_too_large(reading);
    flattener->content_bytes += size;
    struct statvfs disk;
    if (size > 64 * MIB && fstatvfs(flattener->listing.content_fd, &disk) == 0 &&
        disk.f_blocks > 0 && size > disk.f_bavail * disk.f_frsize)
        return fail(reading->error, ENOSPC, "the state folder has no room for its %s",
                    format_size(size).text);
    return 0;
}

static int copy_content(struct layer_reader *reading, int fd, uint64_t size)
{
    const void *block;
    size_t length;
    la_int64_t offset, end = 0;
    int status;
    while ((status = archive_read_data_block(reading->tar, &block, &length, &offset)) == 0) {
        if (offset < 0 || (uint64_t)offset + length > size)
            return fail(reading->error, EBADMSG, "it has data past its own end");
        if ((offset != end && lseek(fd, offset, SEEK_SET) < 0) || write_all(fd, block, length) < 0)
            return fail_errno(reading->error, "cannot write to the state folder");
        end = offset + length;
    }
    if (status != ARCHIVE_EOF)
        return fail_damaged(reading, reading->tar);
    if ((uint64_t)end != size && ftruncate(fd, size) < 0)
        return fail_errno(reading->error, "cannot write to the state folder");
    return 0;
}

static int add_inode(struct layer_reader *reading, struct archive_entry *entry, const char *path)
{
    uint64_t uid = archive_entry_uid(entry), gid = archive_entry_gid(entry);
    if (uid >= UINT32_MAX || gid >= UINT32_MAX)
        return fail(reading->error, ERANGE, "its owner is out of range");
    struct inode inode = {
        .mode = archive_entry_mode(entry),
        .uid = uid,
        .gid = gid,
        .mtime = MIN(MAX(archive_entry_mtime(entry), 0), LATEST_TAR_TIME),
    };
    if (S_ISREG(inode.mode)) {
        inode.size = archive_entry_size(entry);
        TRY(reserve(reading, inode.size));
    } else if (S_ISLNK(inode.mode)) {
        inode.mode |= 0777;
        inode.target = (char *)archive_entry_symlink(entry);
        if (!inode.target || !inode.target[0] || strlen(inode.target) >= PATH_MAX)
            return fail(reading->error, EINVAL, "its target is empty or too long");
        reading->flattener->entries += strlen(inode.target) / HELD_BYTES_AN_ENTRY;
    } else if (S_ISCHR(inode.mode) || S_ISBLK(inode.mode)) {
        if (MAX(archive_entry_rdevmajor(entry), archive_entry_rdevminor(entry)) > MAX_TAR_DEVICE)
            return fail(reading->error, ERANGE, "its device number passes the limit of %d",
                        MAX_TAR_DEVICE);
        inode.number = archive_entry_rdev(entry);
    } else if (!S_ISDIR(inode.mode) && !S_ISFIFO(inode.mode)) {
        return fail(reading->error, EINVAL, "it is of an unknown kind");
    }
    CLEANUP(bytes_free) struct bytes xattrs = {0};
    TRY(xattrs_from_entry(&xattrs, entry, reading->error));
    inode.xattrs = xattrs.data;
    inode.xattr_size = xattrs.size;
    reading->flattener->entries += xattrs.size / HELD_BYTES_AN_ENTRY;
    reading->flattener->has_xattrs |= xattrs.size > 0;
    AUTO_CLOSE int fd = -1;
    TRY(listing_put(&reading->flattener->listing, path, &inode, &fd, reading->error));
    return fd < 0 ? 0 : copy_content(reading, fd, inode.size);
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Returns 1 if the entry is a whiteout. */
static int apply_whiteout(struct layer_reader *reading, const char *path)
{
    struct path folder;
    TRY(path_format(&folder, reading->error, "/%s", path));
    for (size_t end = strlen(folder.text); end > 1 && folder.text[end - 1] == '/'; end--)
        folder.text[end - 1] = '\0';
    char *name = strrchr(folder.text, '/');
    *name++ = '\0';
    if (!starts_with(name, WHITEOUT))
        return 0;
    const char *hidden = strcmp(name, OPAQUE) == 0 ? NULL : name + strlen(WHITEOUT);
    if (hidden && (!hidden[0] || strcmp(hidden, ".") == 0 || strcmp(hidden, "..") == 0))
        return fail(reading->error, EXDEV, "the whiteout reaches outside its folder");
    if (!hidden || !starts_with(name, AUFS_OWN))
        TRY(listing_white_out(&reading->flattener->listing, folder.text, hidden, reading->error));
    return 1;
}

static int add_entry(struct layer_reader *reading, struct archive_entry *entry, const char *path)
{
    struct flattener *flattener = reading->flattener;
    flattener->entries++;
    if (MAX(flattener->entries, flattener->listing.nodes_made) > flattener->limits.entries)
        return fail(reading->error, EFBIG,
                    "the image passes the limit of %" PRIu64 " entries: see --max-entries",
                    flattener->limits.entries);
    if (strlen(path) > LISTING_MAX_PATH)
        return fail(reading->error, ENAMETOOLONG, "the path passes the limit of %d bytes",
                    LISTING_MAX_PATH);
    int status = reading->layer->has_whiteouts ? apply_whiteout(reading, path) : 0;
    if (status != 0)
        return status;
    const char *original = archive_entry_hardlink(entry);
    return original ? listing_link(&flattener->listing, path, original, reading->error)
                    : add_inode(reading, entry, path);
}

static int finish(struct layer_reader *reading)
{
    /* libarchive takes a tar that is cut between two entries for a whole one. */
    if (!reading->layer->diff_id &&
        archive_filter_bytes(reading->tar, 0) == archive_read_header_position(reading->tar))
        return fail(reading->error, EBADMSG, "it is truncated: the tar has no end mark");
    for (const void *block; !reading->ended;)
        TRY(read_stream(reading, &block));
    if (!is_hashed(reading->layer))
        return 0;
    struct digest found = digest_finish(&reading->hash);
    int status = digest_compare(&found, reading->layer->diff_id, reading->error);
    return status < 0 ? fail_within(reading->error, status, "it does not match its diff_id") : 0;
}

int flattener_add(struct flattener *flattener, const struct layer *layer, struct error *error)
{
    CLEANUP(reading_free)
    struct layer_reader reading = {.flattener = flattener, .layer = layer, .error = error};
    flattener->listing.layer++;
    TRY(open_readers(&reading));
    struct archive_entry *entry;
    for (int status; (status = archive_read_next_header(reading.tar, &entry)) != ARCHIVE_EOF;) {
        /* The C locale keeps the bytes of a name as they are, with a warning if it is not ASCII. */
        if ((status != ARCHIVE_OK && status != ARCHIVE_WARN) || !archive_entry_pathname(entry))
            return fail_damaged(&reading, reading.tar);
        const char *path = archive_entry_pathname(entry);
        status = add_entry(&reading, entry, path);
        if (status < 0)
            return fail_within(error, status, "at %s", escaped(path).text);
    }
    return finish(&reading);
}

int flattener_open(struct flattener *flattener, const struct image_draft *draft,
                   struct image_limits limits, struct error *error)
{
    flattener->limits = limits;
    return listing_open(&flattener->listing, draft->work.text, error);
}

void flattener_free(struct flattener *flattener)
{
    listing_free(&flattener->listing);
}
