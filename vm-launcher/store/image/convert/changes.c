/* Lays the changes of vm-launcher/change_list.h over an image, as the guest's overlay showed them.
 * The image's own tree never changes: a changed folder is a new one, with a copy of its entries. */
#include <errno.h>

#include "base/cursor.h"
#include "base/nvlist.h"
#include "base/paths.h"
#include "vm-launcher/change_list.h"
#include "vm-launcher/store/image/convert/authority.h"
#include "vm-launcher/store/image/convert/tree.h"

enum {
    CHUNK_SIZE = 1 << 20,
    LIST_SIZE_MAX = 1 << 30,
};

/* A folder on the way to the latest record. */
struct level {
    struct inode *folder;
    struct inode *lower; /* the image's folder that shows through it, or NULL */
    size_t path_len;
};

struct changes {
    struct tree *tree;
    struct inode *image_root;
    int disk;
    struct authority_marks authority;
    uint64_t blocks_left; /* a guest could name the same blocks again and again */
    struct path path;     /* of the latest record */
    struct level levels[TREE_DEPTH_MAX + 1];
    size_t level_count;
    struct table linked; /* files with several names, by their inodes in the guest */
    struct table shown;  /* the image's folders that show through a changed one */
    struct error *err;
};

static struct result malformed(const struct changes *changes)
{
    return error_set(changes->err, "the guest's list of changes is malformed or incomplete");
}

static struct result spend_blocks(struct changes *changes, uint64_t count)
{
    if (count > changes->blocks_left)
        return error_set(changes->err, "the guest lists more than its disk can hold");
    changes->blocks_left -= count;
    return RESULT_OK;
}

static struct inode *lower_folder(struct inode *folder, struct span name)
{
    struct inode *inode =
        folder ? tree_get((struct tree_place){.folder = folder, .name = name}) : NULL;

    return inode && S_ISDIR(inode->mode) ? inode : NULL;
}

static struct inode *find_lower(const struct changes *changes, const struct level *above,
                                struct span name, struct nv_reader *record)
{
    struct span redirect = nv_bytes(record, "redirect");
    struct inode *lower = changes->image_root;

    if (nv_flag(record, "is_opaque"))
        return NULL;
    if (!span_starts_with(redirect, SPAN("/")))
        return lower_folder(above->lower, redirect.len ? redirect : name);
    while (redirect.len)
        lower = lower_folder(lower, span_split(&redirect, '/'));
    return lower;
}

struct inheritance {
    struct changes *changes;
    struct inode *folder;
    struct result result;
};

static void inherit_entry(void *value, void *context)
{
    const struct folder_entry *entry = value;
    struct inheritance *to = context;

    if (!result_failed(to->result))
        to->result = tree_put(to->changes->tree,
                              (struct tree_place){.folder = to->folder, .name = entry->name},
                              entry->inode, to->changes->err);
}

static struct result enter_folder(struct changes *changes, struct level level)
{
    struct inheritance to = {.changes = changes, .folder = level.folder, .result = RESULT_OK};
    struct span key = span_bytes(&level.lower, sizeof(struct inode *));

    changes->levels[changes->level_count++] = level;
    if (!level.lower)
        return RESULT_OK;
    /* An overlay never does this, and each short record would copy a whole folder. */
    if (table_get(&changes->shown, key))
        return error_set(changes->err, "a folder is in two places");
    if (result_failed(table_put(&changes->shown, key, level.lower)))
        return error_no_memory(changes->err);
    table_each(&level.lower->entries, inherit_entry, &to);
    return to.result;
}

static struct result copy_extent(struct changes *changes, const struct inode *inode,
                                 struct cursor *extents, struct authority_search *search)
{
    static char chunk[CHUNK_SIZE];
    uint64_t in_file = cursor_u64(extents);
    uint64_t on_disk = cursor_u64(extents);
    uint64_t size = cursor_u64(extents);

    if (extents->failed || in_file % BLOCK_SIZE || on_disk > INT64_MAX / 2)
        return malformed(changes);
    TRY(spend_blocks(changes, size / BLOCK_SIZE + (size % BLOCK_SIZE != 0)));
    for (uint64_t done = 0; done < size; done += CHUNK_SIZE) {
        struct span bytes = span_first(span_bytes(chunk, sizeof chunk), size - done);

        errno = EIO; /* a short read sets none */
        if (pread(changes->disk, chunk, bytes.len, (off_t)(on_disk + done)) != (ssize_t)bytes.len)
            return error_errno(changes->err, "cannot read the guest's disk");
        authority_search_in(search, bytes);
        TRY(tree_write(changes->tree, inode, in_file + done, bytes, changes->err));
    }
    return RESULT_OK;
}

/* Sets `inode` to NULL if the file is to be left out. */
static struct result take_content(struct changes *changes, struct nv_reader *record,
                                  struct inode **inode)
{
    struct authority_search search = {.marks = &changes->authority};
    struct tree *tree = changes->tree;

    TRY(tree_reserve(tree, *inode, nv_number(record, "size", INT64_MAX), changes->err));
    for (struct cursor extents = cursor_over(nv_bytes(record, "extents")); extents.rest.len;)
        TRY(copy_extent(changes, *inode, &extents, &search));
    if (!search.is_found)
        return RESULT_OK;
    /* The file is read again, and this time with its holes. */
    TRY(spend_blocks(changes, (*inode)->size / BLOCK_SIZE));
    return authority_remove(&changes->authority, tree, changes->path.text, inode, changes->err);
}

static struct result take_inode(struct changes *changes, struct nv_reader *record,
                                struct inode **made)
{
    struct tree *tree = changes->tree;
    struct inode *inode = *made = arena_alloc(&tree->arena, sizeof *inode);
    struct span attribute;

    if (!inode)
        return error_no_memory(changes->err);
    inode->mode = (uint32_t)nv_number(record, "mode", UINT16_MAX);
    inode->user = (uint32_t)nv_number(record, "user", UINT32_MAX);
    inode->group = (uint32_t)nv_number(record, "group", UINT32_MAX);
    inode->modified = (int64_t)nv_number(record, "modified", UINT64_MAX);
    for (struct nv_iterator each = nv_each(record, "attribute");
         nv_next_bytes(&each, &attribute);) {
        struct cursor in = cursor_over(attribute);
        const char *name = cursor_string(&in);

        erofs_add_attribute(tree, inode, name, in.rest);
    }
    if (S_ISREG(inode->mode))
        return take_content(changes, record, made);
    if (S_ISLNK(inode->mode))
        return tree_write_link(tree, inode, nv_bytes(record, "target"), changes->err);
    /* The kernel's 32 bits for a device are the low half of libc's 64. */
    inode->block = (uint32_t)nv_number(record, "device", UINT64_MAX);
    return RESULT_OK;
}

static struct result take_entry(struct changes *changes, struct nv_reader *record,
                                struct tree_place place)
{
    const struct level *above = &changes->levels[changes->level_count - 1];
    struct span link_key = nv_bytes(record, "inode");
    struct inode *inode = link_key.len ? table_get(&changes->linked, link_key) : NULL;

    if (!inode)
        TRY(take_inode(changes, record, &inode));
    if (!inode)
        return RESULT_OK;
    TRY(tree_put(changes->tree, place, inode, changes->err));
    if (S_ISDIR(inode->mode))
        return enter_folder(changes,
                            (struct level){.folder = inode,
                                           .lower = find_lower(changes, above, place.name, record),
                                           .path_len = strlen(changes->path.text)});
    return link_key.len && result_failed(table_put(&changes->linked, link_key, inode))
               ? error_no_memory(changes->err)
               : RESULT_OK;
}

static struct result take_record(struct changes *changes, struct span bytes)
{
    struct nv_reader record = nv_read(bytes);
    size_t depth = nv_number(&record, "depth", changes->level_count - 1);
    const char *name = nv_text(&record, "name");
    struct tree_place place = {.folder = changes->levels[depth].folder, .name = span_of(name)};
    struct path *path = &changes->path;

    if (record.failed || strchr(name, '/') || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return malformed(changes);
    changes->level_count = depth + 1;
    TRY(spend_blocks(changes, 1));
    TRY(path_format(path, changes->err, "%.*s/%s", (int)changes->levels[depth].path_len, path->text,
                    name));
    if (nv_flag(&record, "is_removed"))
        table_remove(&place.folder->entries, place.name);
    else if (result_failed(take_entry(changes, &record, place)))
        return error_set(changes->err, "%.300s: %s", path->text, changes->err->text);
    return record.failed ? malformed(changes) : RESULT_OK;
}

static struct result take_records(struct changes *changes, FILE *list)
{
    CLEANUP(buffer_free) struct buffer record = {0};
    size_t list_size = 0;

    for (char length[NV_LENGTH_SIZE]; fread(length, sizeof length, 1, list) == 1;) {
        size_t size = cursor_u32(&(struct cursor){.rest = span_bytes(length, sizeof length)});

        if (size == 0)
            return changes->tree->arena.failed ? error_no_memory(changes->err) : RESULT_OK;
        if ((list_size += size) > LIST_SIZE_MAX)
            return error_set(changes->err, "the list of changes has more than 1 GiB");

        char *room = size <= CHANGE_RECORD_SIZE_MAX ? buffer_reserve(&record, size) : NULL;

        if (!room || fread(room, size, 1, list) != 1)
            break;
        TRY(take_record(changes, span_bytes(room, size)));
    }
    return malformed(changes);
}

struct result changes_add(struct tree *tree, struct change_source source, struct error *err)
{
    off_t disk_size = lseek(source.disk, 0, SEEK_END);
    struct changes changes = {
        .tree = tree,
        .image_root = arena_alloc(&tree->arena, sizeof(struct inode)),
        .disk = source.disk,
        /* Twice the disk, since a link or a removed name takes no block there. */
        .blocks_left = disk_size > 0 ? (uint64_t)disk_size / BLOCK_SIZE * 2 : 0,
        .err = err};

    if (!changes.image_root)
        return error_no_memory(err);
    TRY(authority_marks_make(source.authority, &changes.authority, err));
    TRY(erofs_read(tree, changes.image_root, err));
    tree->root = *changes.image_root;
    tree->root.parent = &tree->root;
    tree->root.entries = (struct table){0};
    TRY(enter_folder(&changes, (struct level){.folder = &tree->root, .lower = changes.image_root}));

    struct result result = take_records(&changes, source.list);

    table_forget(&changes.shown);
    table_forget(&changes.linked);
    return result;
}
