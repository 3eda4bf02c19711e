#include "mayfly/image/erofs.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "mayfly/image/erofs_layout.h"
#include "vmm/base/cleanup.h"
#include "vmm/base/error.h"

#define ROOT_OFFSET BLOCK

static const uint8_t entry_types[16] = {
    [DT_REG] = 1, [DT_DIR] = 2, [DT_CHR] = 3, [DT_BLK] = 4, [DT_FIFO] = 5, [DT_LNK] = 7,
};

/* Each block of a folder holds entries, then their names. Names ascend across all the blocks. */
struct folder_writer {
    struct erofs *erofs;
    const struct node *folder;
    unsigned dots_added, subfolders;
    size_t count, name_bytes;
    struct disk_entry entries[BLOCK / sizeof(struct disk_entry)];
    char names[BLOCK];
};

static int write_at(int fd, const char *data, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = pwrite(fd, data + done, size - done, offset + done);
        if (written < 0)
            return -errno;
        done += written;
    }
    return 0;
}

int erofs_append(struct erofs *erofs, const void *data, size_t size)
{
    TRY(write_at(erofs->fd, data, size, erofs->end));
    erofs->end += size;
    return 0;
}

static uint64_t start_block(struct erofs *erofs)
{
    erofs->end = roundup(erofs->end, BLOCK);
    return erofs->end / BLOCK;
}

static int place_inode(struct node *node, void *context)
{
    struct erofs *erofs = context;
    struct inode *inode = node->inode;
    if (!inode->serial) {
        inode->serial = ++erofs->inodes;
        inode->offset = erofs->end;
        erofs->end += sizeof(struct disk_inode);
        if (inode->xattr_size)
            erofs->end +=
                roundup(XATTR_HEADER_BYTES + inode->xattr_size, sizeof(struct disk_inode));
    }
    return node_visit_children(node, place_inode, erofs);
}

void erofs_begin(struct erofs *erofs, int fd, struct node *root)
{
    *erofs = (struct erofs){.fd = fd, .end = ROOT_OFFSET};
    place_inode(root, erofs);
}

static int flush_entries(struct folder_writer *writer)
{
    size_t table_bytes = writer->count * sizeof(struct disk_entry);
    for (size_t i = 0; i < writer->count; i++)
        writer->entries[i].name_offset += table_bytes;
    start_block(writer->erofs);
    TRY(erofs_append(writer->erofs, writer->entries, table_bytes));
    TRY(erofs_append(writer->erofs, writer->names, writer->name_bytes));
    writer->count = writer->name_bytes = 0;
    return 0;
}

static int add_entry(struct folder_writer *writer, const char *name, const struct inode *inode)
{
    size_t length = strlen(name);
    if ((writer->count + 1) * sizeof(struct disk_entry) + writer->name_bytes + length > BLOCK)
        TRY(flush_entries(writer));
    writer->entries[writer->count++] = (struct disk_entry){
        .nid = inode->offset / NID_BYTES,
        .name_offset = writer->name_bytes,
        .type = entry_types[IFTODT(inode->mode)],
    };
    memcpy(writer->names + writer->name_bytes, name, length);
    writer->name_bytes += length;
    return 0;
}

/* "." and ".." sort among the other names. With no `next`, adds those that are left. */
static int add_dots_before(struct folder_writer *writer, const char *next)
{
    const char *const names[] = {".", ".."};
    const struct node *nodes[] = {writer->folder, writer->folder->parent ?: writer->folder};
    for (unsigned *i = &writer->dots_added; *i < 2 && (!next || strcmp(names[*i], next) < 0); ++*i)
        TRY(add_entry(writer, names[*i], nodes[*i]->inode));
    return 0;
}

static int add_child(struct node *child, void *context)
{
    struct folder_writer *writer = context;
    writer->subfolders += S_ISDIR(child->inode->mode);
    TRY(add_dots_before(writer, child->name));
    return add_entry(writer, child->name, child->inode);
}

static int write_folder(struct erofs *erofs, const struct node *folder, struct disk_inode *disk)
{
    struct folder_writer writer = {.erofs = erofs, .folder = folder};
    uint64_t start = erofs->end;
    TRY(node_visit_children(folder, add_child, &writer));
    TRY(add_dots_before(&writer, NULL));
    TRY(flush_entries(&writer));
    disk->size = erofs->end - start;
    disk->links = 2 + writer.subfolders;
    return 0;
}

static uint32_t encode_device(dev_t device)
{
    return (minor(device) & 0xff) | (major(device) & 0xfff) << 8 | (minor(device) >> 8) << 20;
}

int erofs_add(struct erofs *erofs, const struct node *node)
{
    const struct inode *inode = node->inode;
    struct disk_inode disk = {
        .format = FORMAT_EXTENDED,
        .mode = inode->mode,
        .size = inode->size,
        .first_block_or_device = start_block(erofs),
        .number = inode->serial,
        .uid = inode->uid,
        .gid = inode->gid,
        .mtime = inode->mtime,
        .links = inode->links,
    };
    if (S_ISDIR(inode->mode)) {
        TRY(write_folder(erofs, node, &disk));
    } else if (S_ISLNK(inode->mode)) {
        disk.size = strlen(inode->target);
        TRY(erofs_append(erofs, inode->target, disk.size));
    } else if (!S_ISREG(inode->mode)) {
        disk.first_block_or_device = encode_device(inode->number);
    }
    if (inode->xattr_size) {
        disk.xattr_count = 1 + inode->xattr_size / XATTR_COUNT_BYTES;
        TRY(write_at(erofs->fd, inode->xattrs, inode->xattr_size,
                     inode->offset + sizeof disk + XATTR_HEADER_BYTES));
    }
    return write_at(erofs->fd, (const char *)&disk, sizeof disk, inode->offset);
}

int erofs_finish(struct erofs *erofs)
{
    uint64_t blocks = start_block(erofs);
    if (blocks > UINT32_MAX)
        return -EFBIG;
    struct disk_superblock superblock = {
        .magic = EROFS_MAGIC,
        .block_bits = BLOCK_BITS,
        .root_nid = ROOT_OFFSET / NID_BYTES,
        .inodes = erofs->inodes,
        .blocks = blocks,
    };
    TRY(write_at(erofs->fd, (const char *)&superblock, sizeof superblock, SUPERBLOCK_OFFSET));
    return ftruncate(erofs->fd, erofs->end) < 0 ? -errno : 0;
}
