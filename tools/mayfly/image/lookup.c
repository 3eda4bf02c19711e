#include "mayfly/image/lookup.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "mayfly/image/erofs_layout.h"
#include "vmm/base/cleanup.h"

#define MAX_LINK_HOPS 40
#define MAX_STEPS 8192 /* a tenant chooses the PATH, and this work counts against no limit */

/* The file was written by Mayfly or mkfs.erofs, but its names and links may be hostile. */
struct erofs_reader {
    int fd;
    struct disk_superblock superblock;
    unsigned hops, steps;
};

struct found_inode {
    struct disk_inode disk;
    uint64_t tail_offset;
};

static int read_at(const struct erofs_reader *reader, void *to, size_t size, uint64_t offset)
{
    return pread(reader->fd, to, size, (off_t)offset) == (ssize_t)size ? 0 : -EIO;
}

static int read_inode(const struct erofs_reader *reader, uint64_t nid, struct found_inode *inode)
{
    struct disk_inode *disk = &inode->disk;
    uint64_t offset = (uint64_t)reader->superblock.inode_block * BLOCK + nid * NID_BYTES;
    TRY(read_at(reader, disk, COMPACT_INODE_BYTES, offset));
    bool is_extended = disk->format & FORMAT_EXTENDED;
    if (!is_extended)
        disk->size = (uint32_t)disk->size;
    inode->tail_offset = offset + (is_extended ? sizeof *disk : COMPACT_INODE_BYTES);
    if (disk->xattr_count)
        inode->tail_offset += XATTR_HEADER_BYTES + (disk->xattr_count - 1U) * XATTR_COUNT_BYTES;
    return 0;
}

/* Fills the rest of `to` with zeros, and returns how many bytes the block has. */
static int read_block(const struct erofs_reader *reader, const struct found_inode *inode,
                      uint64_t index, char to[static BLOCK + 1])
{
    const struct disk_inode *disk = &inode->disk;
    size_t size = MIN(BLOCK, disk->size - index * BLOCK);
    bool is_tail = (disk->format & FORMAT_INLINE_TAIL) && (index + 1) * BLOCK >= disk->size;
    memset(to, 0, BLOCK + 1);
    TRY(read_at(reader, to, size,
                is_tail ? inode->tail_offset : (disk->first_block_or_device + index) * BLOCK));
    return (int)size;
}

/* Compares the name with those of a folder's block: -1 if it is before the first, 0 if it is among
 * them, and 1 if it can only be in a later block. */
static int search_block(const char *block, const char *name, size_t length, uint64_t *nid)
{
    const struct disk_entry *entries = (const struct disk_entry *)block;
    size_t count = MIN(entries[0].name_offset, BLOCK) / sizeof *entries;
    for (size_t i = 0; i < count; i++) {
        size_t start = MIN(entries[i].name_offset, BLOCK);
        size_t end = i + 1 < count ? MIN(entries[i + 1].name_offset, BLOCK) : BLOCK;
        size_t size = strnlen(block + start, MAX(end, start) - start);
        int order = memcmp(name, block + start, MIN(length, size)) ?: (int)length - (int)size;
        *nid = entries[i].nid;
        if (order == 0)
            return 0;
        if (order < 0 && i == 0)
            return -1;
    }
    return 1;
}

static int find_entry(const struct erofs_reader *reader, const struct found_inode *folder,
                      const char *name, size_t length, struct found_inode *entry)
{
    if (!S_ISDIR(folder->disk.mode))
        return -ENOTDIR;
    char block[BLOCK + 1];
    for (uint64_t low = 0, high = howmany(folder->disk.size, BLOCK); low < high;) {
        uint64_t middle = low + (high - low) / 2, nid;
        TRY(read_block(reader, folder, middle, block));
        int order = search_block(block, name, length, &nid);
        if (order == 0)
            return read_inode(reader, nid, entry);
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return -ENOENT;
}

/* Moves `at` along the path, through every link. */
static int resolve(struct erofs_reader *reader, struct found_inode *at, const char *path)
{
    if (++reader->steps > MAX_STEPS)
        return -EIO;
    if (path[0] == '/')
        TRY(read_inode(reader, reader->superblock.root_nid, at));
    for (size_t length; *(path += strspn(path, "/")); path += length) {
        struct found_inode entry;
        length = strcspn(path, "/");
        if (++reader->steps > MAX_STEPS)
            return -EIO;
        TRY(find_entry(reader, at, path, length, &entry));
        if (!S_ISLNK(entry.disk.mode)) {
            *at = entry;
            continue;
        }
        AUTO_FREE char *target = malloc(BLOCK + 1);
        if (!target || ++reader->hops > MAX_LINK_HOPS)
            return target ? -ELOOP : -EIO;
        TRY(read_block(reader, &entry, 0, target));
        TRY(resolve(reader, at, target));
    }
    return 0;
}

/* Whether one of the absolute `folders`, which have colons between them, has a regular file of this
 * name with one of the `mode` bits. An absolute name is in every folder. A doubt counts as yes,
 * so that a failed read neither gets a job past a policy nor changes its image. */
static bool has_file(const struct image *image, const char *folders, const char *name, mode_t mode)
{
    struct path path;
    struct error unused;
    if (!image->folder || path_format(&path, &unused, "%s/rootfs.erofs", image->folder) < 0)
        return true;
    AUTO_CLOSE int fd = open(path.text, O_RDONLY | O_CLOEXEC);
    struct erofs_reader reader = {.fd = fd};
    if (read_at(&reader, &reader.superblock, sizeof reader.superblock, SUPERBLOCK_OFFSET) < 0 ||
        reader.superblock.magic != EROFS_MAGIC || reader.superblock.block_bits != BLOCK_BITS)
        return true;
    for (size_t length; *(folders += strspn(folders, ":")); folders += length) {
        struct found_inode file = {0};
        length = strcspn(folders, ":");
        if (folders[0] != '/' || path_format(&path, &unused, "%.*s", (int)length, folders) < 0)
            continue;
        reader.hops = 0;
        int status = resolve(&reader, &file, path.text) ?: resolve(&reader, &file, name);
        if (status == -EIO || (status == 0 && S_ISREG(file.disk.mode) && (file.disk.mode & mode)))
            return true;
    }
    return false;
}

bool image_has_program(const struct image *image, const char *search_path, const char *program)
{
    return has_file(image, search_path, program, S_IXUSR | S_IXGRP | S_IXOTH);
}

bool image_has_sudo(const struct image *image)
{
    return has_file(image, "/usr/bin:/bin:/usr/local/bin:/usr/sbin:/sbin", "sudo", S_ISUID);
}
