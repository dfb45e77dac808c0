#include "vm-launcher/store/image/convert/tree.h"

#include <errno.h>
#include <limits.h>

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/cursor.h"

#define IMAGE_SIZE_MAX (128ULL << 30)

enum {
    ENTRIES_MAX = 4000000,
    LINKS_FOLLOWED_MAX = 40,
};

struct walk {
    struct tree *tree;
    bool makes_folders;
    unsigned links_followed;
    struct error *err;
};

struct inode *tree_get(struct tree_place place)
{
    const struct folder_entry *entry = table_get(&place.folder->entries, place.name);

    return place.name.len == 0 ? place.folder : entry ? entry->inode : NULL;
}

struct result tree_put(struct tree *tree, struct tree_place place, struct inode *inode,
                       struct error *err)
{
    if (place.name.len == 0 || place.name.len > NAME_MAX)
        return error_set(err, "it has no name that a file can have");
    if (++tree->entry_count > ENTRIES_MAX || place.folder->depth == TREE_DEPTH_MAX)
        return error_set(err, "an image has at most %d files, in folders %d deep", ENTRIES_MAX,
                         TREE_DEPTH_MAX);

    struct folder_entry *entry = arena_alloc(&tree->arena, sizeof *entry);

    if (!entry)
        return error_no_memory(err);
    *entry = (struct folder_entry){
        .name = arena_copy(&tree->arena, place.name), .inode = inode, .layer = tree->layer};
    inode->parent = place.folder;
    inode->depth = place.folder->depth + 1;
    return result_failed(table_put(&place.folder->entries, place.name, entry))
               ? error_no_memory(err)
               : RESULT_OK;
}

static struct result enter(struct walk *walk, struct span path, struct inode **folder);

static struct result step(struct walk *walk, struct span name, struct inode **folder)
{
    struct folder_entry *entry = table_get(&(*folder)->entries, name);

    if (name.len == 0 || span_is(name, "."))
        return RESULT_OK;
    if (span_is(name, "..")) {
        *folder = (*folder)->parent;
        return RESULT_OK;
    }
    if (!entry && walk->makes_folders) {
        struct inode *made = arena_alloc(&walk->tree->arena, sizeof *made);

        if (!made)
            return error_no_memory(walk->err);
        made->mode = S_IFDIR | 0755;
        TRY(tree_put(walk->tree, (struct tree_place){.folder = *folder, .name = name}, made,
                     walk->err));
        *folder = made;
        return RESULT_OK;
    }
    if (entry && S_ISLNK(entry->inode->mode) && ++walk->links_followed <= LINKS_FOLLOWED_MAX)
        return enter(walk, entry->inode->target, folder);
    if (!entry || !S_ISDIR(entry->inode->mode))
        return error_set(walk->err, "'%.*s' on its way is no folder", SPAN_FORMAT(name));
    if (walk->makes_folders)
        entry->layer = walk->tree->layer;
    *folder = entry->inode;
    return RESULT_OK;
}

static struct result enter(struct walk *walk, struct span path, struct inode **folder)
{
    if (span_starts_with(path, SPAN("/")))
        *folder = &walk->tree->root;
    while (path.len)
        TRY(step(walk, span_split(&path, '/'), folder));
    return RESULT_OK;
}

struct result tree_locate(struct tree *tree, struct span path, enum missing_folders missing,
                          struct tree_place *place, struct error *err)
{
    while (span_ends_with(path, SPAN("/")))
        path.len--;

    const char *slash = path.len ? memrchr(path.data, '/', path.len) : NULL;

    *place =
        (struct tree_place){.folder = &tree->root,
                            .name = span_after(path, slash ? (size_t)(slash - path.data) + 1 : 0)};
    if (span_is(place->name, ".") || span_is(place->name, ".."))
        place->name.len = 0;
    return enter(&(struct walk){.tree = tree,
                                .makes_folders = missing == MISSING_FOLDERS_MAKE,
                                .links_followed = 0,
                                .err = err},
                 span_first(path, path.len - place->name.len), &place->folder);
}

static void list_name(void *entry, void *names)
{
    buffer_add_prefixed(names, ((struct folder_entry *)entry)->name, 1);
}

void tree_white_out(struct tree *tree, struct tree_place place)
{
    CLEANUP(buffer_free) struct buffer names = {0};
    const struct folder_entry *entry = table_get(&place.folder->entries, place.name);
    struct inode *inode = tree_get(place);

    if (entry && entry->layer != tree->layer) {
        table_remove(&place.folder->entries, place.name);
    } else if (inode) {
        table_each(&inode->entries, list_name, &names);
        tree->arena.failed |= names.failed;
        for (struct cursor in = cursor_over(buffer_span(&names)); in.rest.len && !names.failed;)
            tree_white_out(tree,
                           (struct tree_place){.folder = inode, .name = cursor_prefixed(&in, 1)});
    }
}

struct result tree_reserve(struct tree *tree, struct inode *inode, uint64_t size, struct error *err)
{
    if (size > IMAGE_SIZE_MAX - tree->blocks * BLOCK_SIZE)
        return error_set(err, "an image holds at most %llu GiB", IMAGE_SIZE_MAX >> 30);
    inode->size = size;
    inode->block = size ? (uint32_t)tree->blocks : 0;
    tree->blocks += (size + BLOCK_SIZE - 1) / BLOCK_SIZE;
    return RESULT_OK;
}

struct result tree_write(const struct tree *tree, const struct inode *inode, uint64_t offset,
                         struct span bytes, struct error *err)
{
    if (offset > inode->size || bytes.len > inode->size - offset)
        return error_set(err, "it is longer than its header says");
    errno = ENOSPC; /* a short write sets none */
    if (pwrite(tree->output, bytes.data, bytes.len,
               (off_t)((uint64_t)inode->block * BLOCK_SIZE + offset)) != (ssize_t)bytes.len)
        return error_errno(err, "cannot write the image");
    return RESULT_OK;
}

struct result tree_write_link(struct tree *tree, struct inode *inode, struct span target,
                              struct error *err)
{
    inode->target = arena_copy(&tree->arena, span_first(target, PATH_MAX - 1));
    TRY(tree_reserve(tree, inode, inode->target.len, err));
    return tree_write(tree, inode, 0, inode->target, err);
}

struct result tree_cut_output(struct tree *tree, uint64_t block, struct error *err)
{
    tree->blocks = block;
    return ftruncate(tree->output, (off_t)(block * BLOCK_SIZE)) == 0
               ? RESULT_OK
               : error_errno(err, "cannot write the image");
}
