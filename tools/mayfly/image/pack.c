/* Writes a listing as rootfs.tar and rootfs.erofs, both in one pass. */
#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "mayfly/common/digest.h"
#include "mayfly/common/text.h"
#include "mayfly/image/erofs.h"
#include "mayfly/image/flatten.h"
#include "mayfly/image/xattrs.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/io.h"
#include "vmm/base/units.h"

#define BLOCK_BYTES (128 * KIB)

struct packing {
    const struct listing *listing;
    struct archive *tar;
    struct archive_entry *entry;
    crypto_hash_sha256_state hash;
    int tar_fd, erofs_fd;
    int tar_status;
    struct erofs erofs;
    struct path path, first_path; /* here, since the visit recurses */
    char block[BLOCK_BYTES];
};

static void packing_free(struct packing *packing)
{
    archive_write_free(packing->tar);
    archive_entry_free(packing->entry);
    close_fd(&packing->tar_fd);
    close_fd(&packing->erofs_fd);
}

static la_ssize_t write_tar(struct archive *tar, void *context, const void *data, size_t size)
{
    struct packing *packing = context;
    (void)tar;
    crypto_hash_sha256_update(&packing->hash, data, size);
    packing->tar_status = packing->tar_status ?: write_all(packing->tar_fd, data, size);
    return packing->tar_status < 0 ? -1 : (la_ssize_t)size;
}

static int tar_failure(const struct packing *packing)
{
    return packing->tar_status ?: -EINVAL;
}

static int write_header(struct packing *packing, const struct inode *inode)
{
    struct archive_entry *entry = archive_entry_clear(packing->entry);
    archive_entry_copy_pathname(entry, packing->path.text);
    archive_entry_set_mode(entry, inode->mode);
    archive_entry_set_uid(entry, inode->uid);
    archive_entry_set_gid(entry, inode->gid);
    archive_entry_set_mtime(entry, inode->mtime, 0);
    archive_entry_set_size(entry, inode->packed_as ? 0 : inode->size);
    if (inode->packed_as)
        archive_entry_copy_hardlink(entry, packing->first_path.text);
    else if (S_ISLNK(inode->mode))
        archive_entry_copy_symlink(entry, inode->target);
    else if (S_ISCHR(inode->mode) || S_ISBLK(inode->mode))
        archive_entry_set_rdev(entry, inode->number);
    if (!inode->packed_as)
        xattrs_to_entry(inode->xattrs, inode->xattr_size, entry);
    return archive_write_header(packing->tar, entry) < ARCHIVE_WARN ? tar_failure(packing) : 0;
}

static int move_content(struct packing *packing, const struct inode *inode)
{
    struct content_name name = listing_content_name(inode);
    int folder = packing->listing->content_fd;
    AUTO_CLOSE int fd = openat(folder, name.text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    for (uint64_t left = inode->size, size; left > 0; left -= size) {
        size = MIN(left, sizeof packing->block);
        TRY(read_exactly(fd, packing->block, size));
        TRY(erofs_append(&packing->erofs, packing->block, size));
        if (archive_write_data(packing->tar, packing->block, size) != (la_ssize_t)size)
            return tar_failure(packing);
    }
    return unlinkat(folder, name.text, 0) < 0 ? -errno : 0;
}

static int pack_node(struct node *node, void *context)
{
    struct packing *packing = context;
    struct inode *inode = node->inode;
    node_path(node, &packing->path);
    if (inode->packed_as) {
        node_path(inode->packed_as, &packing->first_path);
        return write_header(packing, inode);
    }
    TRY(write_header(packing, inode));
    inode->packed_as = node;
    TRY(erofs_add(&packing->erofs, node));
    return S_ISREG(inode->mode) ? move_content(packing, inode)
                                : node_visit_children(node, pack_node, packing);
}

/* GNU's format takes any bytes as a name, whatever the locale, but has no extended attributes. */
static void choose_format(struct archive *tar, bool has_xattrs)
{
    if (has_xattrs) {
        archive_write_set_format_pax_restricted(tar);
        archive_write_set_options(tar, "xattrheader=SCHILY");
    } else {
        archive_write_set_format_gnutar(tar);
    }
}

static int write_both(struct packing *packing, bool has_xattrs)
{
    packing->tar = archive_write_new();
    packing->entry = archive_entry_new();
    if (!packing->tar || !packing->entry)
        return -ENOMEM;
    crypto_hash_sha256_init(&packing->hash);
    choose_format(packing->tar, has_xattrs);
    archive_write_set_bytes_per_block(packing->tar, BLOCK_BYTES);
    archive_write_set_bytes_in_last_block(packing->tar, 512);
    if (archive_write_open(packing->tar, packing, NULL, write_tar, NULL) != ARCHIVE_OK)
        return tar_failure(packing);
    erofs_begin(&packing->erofs, packing->erofs_fd, packing->listing->root);
    TRY(pack_node(packing->listing->root, packing));
    if (archive_write_close(packing->tar) != ARCHIVE_OK || packing->tar_status < 0)
        return tar_failure(packing);
    return erofs_finish(&packing->erofs);
}

static int create(const struct image_draft *draft, const char *name, int *fd, struct error *error)
{
    struct path path;
    TRY(path_format(&path, error, "%s/%s", draft->folder.text, name));
    *fd = open(path.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    return *fd < 0 ? fail_errno(error, "cannot write %s", path.text) : 0;
}

int flattener_pack(struct flattener *flattener, const struct image_draft *draft,
                   struct image *image, struct error *error)
{
    CLEANUP(packing_free)
    struct packing packing = {.listing = &flattener->listing, .tar_fd = -1, .erofs_fd = -1};
    TRY(create(draft, "rootfs.tar", &packing.tar_fd, error));
    TRY(create(draft, "rootfs.erofs", &packing.erofs_fd, error));
    int status = write_both(&packing, flattener->has_xattrs);
    if (status < 0)
        return fail(error, -status, "cannot store %s in %s: %s", escaped(packing.path.text).text,
                    draft->folder.text, strerror(-status));
    free(image->digest);
    image->digest = strdup(digest_finish(&packing.hash).text);
    return image->digest ? 0 : fail(error, ENOMEM, "out of memory");
}
