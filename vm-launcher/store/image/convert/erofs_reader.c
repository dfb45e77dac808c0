/* Reads what erofs.c wrote back into a tree. The contents stay where they are. */
#include <limits.h>

#include "base/buffer.h"
#include "base/cursor.h"
#include "vm-launcher/store/image/convert/erofs_layout.h"
#include "vm-launcher/store/image/convert/tree.h"

struct image_reader {
    struct tree *tree;
    struct span inodes;
    struct table known; /* inodes by their numbers */
    struct error *err;
};

static struct result damaged(struct error *err)
{
    return error_set(err, "the image is damaged; remove it, and get it again");
}

static bool read_exactly(const struct tree *tree, void *bytes, size_t len, uint64_t offset)
{
    return pread(tree->output, bytes, len, (off_t)offset) == (ssize_t)len;
}

static struct result read_inode(const struct image_reader *reader, uint64_t number,
                                struct inode *inode)
{
    struct cursor in = cursor_over(reader->inodes);
    struct tree *tree = reader->tree;
    struct stored_inode stored;

    cursor_take(&in, number * SLOT_SIZE);
    cursor_copy(&in, &stored, sizeof stored);

    size_t words = stored.attribute_words;

    *inode = (struct inode){
        .mode = stored.mode,
        .user = stored.user,
        .group = stored.group,
        .modified = stored.modified,
        .size = stored.size,
        .block = stored.block,
        .attributes = cursor_take(&in, words ? ATTRIBUTES_HEADER_SIZE + (words - 1) * 4 : 0)};
    if (in.failed || stored.format != FORMAT_LONG_AND_PLAIN)
        return damaged(reader->err);
    if (!S_ISLNK(inode->mode))
        return RESULT_OK;

    char target[PATH_MAX];

    if (inode->size > sizeof target ||
        !read_exactly(tree, target, inode->size, (uint64_t)inode->block * BLOCK_SIZE))
        return damaged(reader->err);
    inode->target = arena_copy(&tree->arena, span_bytes(target, inode->size));
    return RESULT_OK;
}

static struct result read_folder(struct image_reader *reader, struct inode *folder);

static struct result read_entry(struct image_reader *reader, struct tree_place place,
                                uint64_t number)
{
    struct span key = span_bytes(&number, sizeof number);
    struct inode *inode = table_get(&reader->known, key);

    if (inode)
        return S_ISDIR(inode->mode) ? damaged(reader->err)
                                    : tree_put(reader->tree, place, inode, reader->err);
    if (!(inode = arena_alloc(&reader->tree->arena, sizeof *inode)) ||
        result_failed(table_put(&reader->known, key, inode)))
        return error_no_memory(reader->err);
    TRY(read_inode(reader, number, inode));
    TRY(tree_put(reader->tree, place, inode, reader->err));
    return S_ISDIR(inode->mode) ? read_folder(reader, inode) : RESULT_OK;
}

/* The entries end where the first name starts. A name ends at the next one, or at a NUL. */
static struct result read_block(struct image_reader *reader, struct inode *folder,
                                struct span block)
{
    struct cursor in = cursor_over(block);
    struct stored_entry next;

    cursor_copy(&in, &next, sizeof next);
    for (size_t left = next.name_offset / sizeof next; left--;) {
        struct stored_entry entry = next;

        if (left)
            cursor_copy(&in, &next, sizeof next);

        struct span rest =
            span_after(left ? span_first(block, next.name_offset) : block, entry.name_offset);
        struct span name = span_split(&rest, '\0');

        if (!span_is(name, ".") && !span_is(name, ".."))
            TRY(read_entry(reader, (struct tree_place){.folder = folder, .name = name},
                           entry.number));
    }
    return in.failed ? damaged(reader->err) : RESULT_OK;
}

static struct result read_folder(struct image_reader *reader, struct inode *folder)
{
    char block[BLOCK_SIZE];

    for (uint64_t at = 0; at < folder->size; at += BLOCK_SIZE) {
        size_t len = folder->size - at < BLOCK_SIZE ? folder->size - at : BLOCK_SIZE;

        if (!read_exactly(reader->tree, block, len, (uint64_t)folder->block * BLOCK_SIZE + at))
            return damaged(reader->err);
        TRY(read_block(reader, folder, span_bytes(block, len)));
    }
    return RESULT_OK;
}

struct result erofs_read(struct tree *tree, struct inode *root, struct error *err)
{
    struct image_reader reader = {.tree = tree, .err = err};
    struct superblock superblock;

    if (!read_exactly(tree, &superblock, sizeof superblock, SUPERBLOCK_OFFSET) ||
        superblock.magic != MAGIC || superblock.inodes_block >= superblock.blocks)
        return damaged(err);

    size_t size = (size_t)(superblock.blocks - superblock.inodes_block) * BLOCK_SIZE;
    char *inodes = arena_alloc(&tree->arena, size);

    if (!inodes)
        return error_no_memory(err);
    if (!read_exactly(tree, inodes, size, (uint64_t)superblock.inodes_block * BLOCK_SIZE))
        return damaged(err);
    reader.inodes = span_bytes(inodes, size);
    TRY(read_inode(&reader, superblock.root, root));
    root->parent = root;

    struct result result = read_folder(&reader, root);

    table_forget(&reader.known);
    TRY(result);
    return tree_cut_output(tree, superblock.inodes_block, err);
}
