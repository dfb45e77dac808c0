/* erofs's plain, uncompressed layout, as far as we use it. The kernel's fs/erofs/erofs_fs.h defines
 * it; numbers are little-endian, as ours are. */
#pragma once

#include <stdint.h>

#define MAGIC 0xe0f5e1e2

enum {
    SUPERBLOCK_OFFSET = 1024,
    BLOCK_BITS = 12,
    SLOT_SIZE = 32,   /* an inode's number is its offset in these units */
    FIRST_NUMBER = 2, /* libc takes inode 0 for a deleted file */
    FORMAT_LONG_AND_PLAIN = 1,
    ATTRIBUTES_HEADER_SIZE = 12,
    ATTRIBUTES_SIZE_MAX = 2048,
};

struct superblock {
    uint32_t magic, checksum, features;
    uint8_t block_bits, extra_slots;
    uint16_t root;
    uint64_t inode_count, built;
    uint32_t built_ns, blocks, inodes_block, attributes_block;
};

struct stored_inode {
    uint16_t format, attribute_words, mode, reserved;
    uint64_t size;
    uint32_t block, short_number, user, group;
    int64_t modified;
    uint32_t modified_ns, links;
    uint8_t spare[16];
};

struct __attribute__((packed)) stored_entry {
    uint64_t number;
    uint16_t name_offset;
    uint8_t type, reserved;
};
