/* Applies one layer's tar to the tree, as layer.md of the OCI image specification describes. */
#include <archive.h>
#include <archive_entry.h>

#include "base/cleanup.h"
#include "vm-launcher/store/image/convert/tree.h"

#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"

enum {
    READ_SIZE = 256 << 10
};

DEFINE_OWNED(struct archive, archive_read_free)

struct layer {
    struct tree *tree;
    struct archive *archive;
    enum layer_kind kind;
    struct error *err;
};

static struct result damaged(const struct layer *layer)
{
    const char *cause = archive_error_string(layer->archive);

    return error_set(layer->err, "not a whole tar: %s", cause ? cause : "it ends early");
}

static void take_metadata(const struct layer *layer, struct archive_entry *header,
                          struct inode *inode)
{
    bool has_owner = layer->kind != LAYER_WHOLE_ROOT_UNOWNED;
    const void *value;
    const char *name;
    size_t size;

    inode->mode = archive_entry_mode(header);
    inode->user = has_owner ? (uint32_t)archive_entry_uid(header) : 0;
    inode->group = has_owner ? (uint32_t)archive_entry_gid(header) : 0;
    inode->modified = archive_entry_mtime(header);
    inode->attributes = SPAN("");
    archive_entry_xattr_reset(header);
    while (archive_entry_xattr_next(header, &name, &value, &size) == ARCHIVE_OK)
        erofs_add_attribute(layer->tree, inode, name, span_bytes(value, size));
}

static struct result take_data(const struct layer *layer, struct inode *inode, int64_t size)
{
    const void *bytes;
    la_int64_t offset;
    size_t len;
    int status;

    TRY(tree_reserve(layer->tree, inode, (uint64_t)size, layer->err));
    while ((status = archive_read_data_block(layer->archive, &bytes, &len, &offset)) == ARCHIVE_OK)
        TRY(tree_write(layer->tree, inode, (uint64_t)offset, span_bytes(bytes, len), layer->err));
    return status == ARCHIVE_EOF ? RESULT_OK : damaged(layer);
}

static struct result take_content(const struct layer *layer, struct archive_entry *header,
                                  struct inode *inode)
{
    if (S_ISREG(inode->mode))
        return take_data(layer, inode, archive_entry_size(header));
    if (S_ISLNK(inode->mode))
        return tree_write_link(layer->tree, inode, span_of(archive_entry_symlink(header)),
                               layer->err);
    /* The kernel's 32 bits for a device are the low half of libc's 64. */
    inode->block = (uint32_t)archive_entry_rdev(header);
    return RESULT_OK;
}

static struct result take_hard_link(const struct layer *layer, struct tree_place place,
                                    const char *target)
{
    struct tree_place other;

    TRY(tree_locate(layer->tree, span_of(target), MISSING_FOLDERS_KEEP, &other, layer->err));

    struct inode *inode = tree_get(other);

    if (!inode || S_ISDIR(inode->mode))
        return error_set(layer->err, "it is a hard link to %s, which is no file of the image",
                         target);
    return tree_put(layer->tree, place, inode, layer->err);
}

static struct result take_entry(const struct layer *layer, struct archive_entry *header)
{
    struct span path = span_of(archive_entry_pathname(header));
    struct tree *tree = layer->tree;
    struct tree_place place;

    TRY(tree_locate(tree, path, MISSING_FOLDERS_MAKE, &place, layer->err));
    if (layer->kind == LAYER_OF_IMAGE && span_starts_with(place.name, SPAN(WHITEOUT))) {
        struct span name = span_after(place.name, strlen(WHITEOUT));

        if (name.len)
            tree_white_out(
                tree, (struct tree_place){.folder = place.folder,
                                          .name = span_is(place.name, OPAQUE) ? SPAN("") : name});
        return RESULT_OK;
    }
    if (archive_entry_hardlink(header))
        return take_hard_link(layer, place, archive_entry_hardlink(header));

    struct inode *inode = tree_get(place);

    /* A folder keeps what earlier layers put in it. */
    if (!inode || !S_ISDIR(inode->mode) || archive_entry_filetype(header) != AE_IFDIR)
        inode = arena_alloc(&tree->arena, sizeof *inode);
    if (!inode)
        return error_no_memory(layer->err);
    take_metadata(layer, header, inode);
    TRY(take_content(layer, header, inode));
    return inode == place.folder ? RESULT_OK : tree_put(tree, place, inode, layer->err);
}

struct result layer_add(struct tree *tree, int tar, enum layer_kind kind, struct error *err)
{
    OWNED(archive_read_free) struct archive *archive = archive_read_new();
    const struct layer layer = {.tree = tree, .archive = archive, .kind = kind, .err = err};
    struct archive_entry *header;
    int status;

    if (!archive)
        return error_no_memory(err);
    archive_read_support_filter_gzip(archive);
    archive_read_support_filter_zstd(archive);
    archive_read_support_filter_xz(archive);
    archive_read_support_filter_bzip2(archive);
    archive_read_support_format_tar(archive);
    if (kind == LAYER_OF_IMAGE)
        archive_read_support_format_empty(archive);
    if (archive_read_open_fd(archive, tar, READ_SIZE) != ARCHIVE_OK)
        return damaged(&layer);
    tree->layer++;
    /* The warning is about a name that is not ASCII, whose bytes we then get as they are. */
    while ((status = archive_read_next_header(archive, &header)) == ARCHIVE_OK ||
           status == ARCHIVE_WARN)
        if (result_failed(take_entry(&layer, header)))
            return error_set(err, "%.200s: %s", archive_entry_pathname(header), err->text);
    if (status != ARCHIVE_EOF)
        return damaged(&layer);
    return tree->arena.failed ? error_no_memory(err) : RESULT_OK;
}
