/* The structures of an erofs file system on disk, as far as Mayfly writes and reads them. */
#pragma once

#include <stdint.h>

#define EROFS_MAGIC 0xe0f5e1e2
#define SUPERBLOCK_OFFSET 1024
#define BLOCK_BITS 12
#define BLOCK (1U << BLOCK_BITS)
#define NID_BYTES 32          /* a nid is an inode's offset in these units */
#define XATTR_HEADER_BYTES 12 /* all zeros, between an inode and its extended attributes */
#define XATTR_COUNT_BYTES 4   /* an inode counts the header as 1, and the rest in these units */

/* Bits of an inode's format. With neither, it is compact, and its data is in whole blocks. */
#define FORMAT_EXTENDED 1
#define FORMAT_INLINE_TAIL 4 /* its last part of a block follows the inode */

/* A compact inode is the first half of this one, with only 32 bits of `size`. */
#define COMPACT_INODE_BYTES 32

struct disk_superblock {
    uint32_t magic, checksum, compatible_features;
    uint8_t block_bits, extra_slots;
    uint16_t root_nid;
    uint64_t inodes, build_time;
    uint32_t build_time_ns, blocks, inode_block;
    uint8_t unused[84];
};

struct disk_inode {
    uint16_t format, xattr_count, mode, reserved;
    uint64_t size;
    uint32_t first_block_or_device, number, uid, gid;
    uint64_t mtime;
    uint32_t mtime_ns, links;
    uint8_t unused[16];
};

struct __attribute__((packed)) disk_entry {
    uint64_t nid;
    uint16_t name_offset;
    uint8_t type, reserved;
};

_Static_assert(sizeof(struct disk_superblock) == 128 && sizeof(struct disk_inode) == 64 &&
                   sizeof(struct disk_entry) == 12 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "these structs are the layout on disk");
