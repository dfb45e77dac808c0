/* Writes the tree's folders and inodes after its contents. */
#include "base/buffer.h"
#include "base/cleanup.h"
#include "vm-launcher/store/image/convert/erofs_layout.h"
#include "vm-launcher/store/image/convert/tree.h"

struct numbering {
    struct inode *last;
    uint64_t next_number;
    uint64_t count;
    struct inode *folder; /* whose entries are being numbered */
    bool has_misplaced_folder;
};

/* A folder's content. Each block has some entries, followed by their names. */
struct folder_blocks {
    struct buffer blocks;
    struct stored_entry entries[BLOCK_SIZE / sizeof(struct stored_entry)];
    size_t count;
    struct buffer names;
};

/* Only some attributes are kept. The others would control the guest's overlay, or belong to the
 * machine that built the image. */
void erofs_add_attribute(struct tree *tree, struct inode *inode, const char *name,
                         struct span value)
{
    enum {
        PREFIX_USER = 1,
        PREFIX_SECURITY = 6
    };
    CLEANUP(buffer_free) struct buffer stored = {0};
    bool is_capability = strcmp(name, "security.capability") == 0;
    struct span suffix = span_of(name);
    bool is_users = span_is(span_split(&suffix, '.'), "user");
    const struct {
        uint8_t name_len, prefix;
        uint16_t value_len;
    } head = {.name_len = (uint8_t)suffix.len,
              .prefix = is_capability ? PREFIX_SECURITY : PREFIX_USER,
              .value_len = (uint16_t)value.len};

    if (!(is_capability || is_users) || suffix.len > UINT8_MAX ||
        inode->attributes.len + suffix.len + value.len > ATTRIBUTES_SIZE_MAX)
        return;
    if (inode->attributes.len == 0)
        buffer_add(&stored, span_bytes((char[ATTRIBUTES_HEADER_SIZE]){0}, ATTRIBUTES_HEADER_SIZE));
    buffer_add(&stored, span_bytes(&head, sizeof head));
    buffer_add(&stored, suffix);
    buffer_add(&stored, value);
    buffer_add(&stored, span_first(SPAN("\0\0\0"), -stored.len % 4));
    tree->arena.failed |= stored.failed;
    inode->attributes = arena_join(&tree->arena, inode->attributes, buffer_span(&stored));
}

static void pad(struct buffer *buffer, size_t unit)
{
    static const char zeros[BLOCK_SIZE];

    buffer_add(buffer, span_bytes(zeros, -buffer->len % unit));
}

static void number_inode(struct numbering *numbering, struct inode *inode)
{
    inode->links = 1 + S_ISDIR(inode->mode);
    inode->number = numbering->next_number;
    numbering->next_number +=
        (sizeof(struct stored_inode) + inode->attributes.len + SLOT_SIZE - 1) / SLOT_SIZE;
    numbering->count++;
    if (numbering->last)
        numbering->last->next = inode;
    numbering->last = inode;
}

static void number_entry(void *entry, void *context)
{
    struct inode *inode = ((struct folder_entry *)entry)->inode;
    struct numbering *numbering = context;

    if (S_ISDIR(inode->mode)) {
        numbering->has_misplaced_folder |= inode->parent != numbering->folder;
        numbering->folder->links++;
    }
    if (inode->number)
        inode->links++;
    else
        number_inode(numbering, inode);
}

static void end_block(struct folder_blocks *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        listing->entries[i].name_offset += listing->count * sizeof *listing->entries;
    pad(&listing->blocks, BLOCK_SIZE);
    buffer_add(&listing->blocks,
               span_bytes(listing->entries, listing->count * sizeof *listing->entries));
    buffer_add(&listing->blocks, buffer_span(&listing->names));
    listing->blocks.failed |= listing->names.failed;
    buffer_free(&listing->names);
    listing->count = 0;
}

static void list_entry(void *value, void *context)
{
    static const uint8_t types[16] = {
        [S_IFREG >> 12] = 1, [S_IFDIR >> 12] = 2,  [S_IFCHR >> 12] = 3, [S_IFBLK >> 12] = 4,
        [S_IFIFO >> 12] = 5, [S_IFSOCK >> 12] = 6, [S_IFLNK >> 12] = 7};
    const struct folder_entry *entry = value;
    struct folder_blocks *listing = context;

    if ((listing->count + 1) * sizeof *listing->entries + listing->names.len + entry->name.len >
        BLOCK_SIZE)
        end_block(listing);
    listing->entries[listing->count++] =
        (struct stored_entry){.number = entry->inode->number,
                              .name_offset = (uint16_t)listing->names.len,
                              .type = types[(entry->inode->mode & S_IFMT) >> 12]};
    buffer_add(&listing->names, entry->name);
}

/* The kernel does a binary search of a folder, so "." and ".." are sorted in with the other
 * names. */
static struct result write_folder(struct tree *tree, struct inode *folder, struct error *err)
{
    struct folder_entry self = {.name = SPAN("."), .inode = folder};
    struct folder_entry parent = {.name = SPAN(".."), .inode = folder->parent};
    struct folder_blocks listing = {0};

    if (result_failed(table_put(&folder->entries, self.name, &self)) ||
        result_failed(table_put(&folder->entries, parent.name, &parent)))
        return error_no_memory(err);
    table_each(&folder->entries, list_entry, &listing);
    table_forget(&folder->entries);
    end_block(&listing);

    CLEANUP(buffer_free) struct buffer blocks = listing.blocks;

    if (blocks.failed)
        return error_no_memory(err);
    TRY(tree_reserve(tree, folder, blocks.len, err));
    return tree_write(tree, folder, 0, buffer_span(&blocks), err);
}

static void add_inode(struct buffer *table, const struct inode *inode)
{
    size_t extra = inode->attributes.len;
    const struct stored_inode stored = {
        .format = FORMAT_LONG_AND_PLAIN,
        .attribute_words = (uint16_t)(extra ? (extra - ATTRIBUTES_HEADER_SIZE) / 4 + 1 : 0),
        .mode = (uint16_t)inode->mode,
        .size = inode->size,
        .block = inode->block,
        .short_number = (uint32_t)inode->number,
        .user = inode->user,
        .group = inode->group,
        .modified = inode->modified,
        .links = inode->links,
    };

    buffer_add(table, span_bytes(&stored, sizeof stored));
    buffer_add(table, inode->attributes);
    pad(table, SLOT_SIZE);
}

struct result erofs_finish(struct tree *tree, struct error *err)
{
    CLEANUP(buffer_free) struct buffer table = {0};
    struct numbering numbering = {.next_number = FIRST_NUMBER};
    struct inode inodes = {0};

    number_inode(&numbering, &tree->root);
    for (struct inode *inode = &tree->root; inode; inode = inode->next) {
        numbering.folder = inode;
        table_each(&inode->entries, number_entry, &numbering);
    }
    if (numbering.has_misplaced_folder)
        return error_set(err, "a folder is in two places");
    buffer_add(&table,
               span_bytes((char[FIRST_NUMBER *SLOT_SIZE]){0}, (size_t)FIRST_NUMBER * SLOT_SIZE));
    for (struct inode *inode = &tree->root; inode; inode = inode->next) {
        if (S_ISDIR(inode->mode))
            TRY(write_folder(tree, inode, err));
        add_inode(&table, inode);
    }
    if (table.failed)
        return error_no_memory(err);
    TRY(tree_reserve(tree, &inodes, table.len, err));
    TRY(tree_write(tree, &inodes, 0, buffer_span(&table), err));

    const struct superblock superblock = {.magic = MAGIC,
                                          .block_bits = BLOCK_BITS,
                                          .root = FIRST_NUMBER,
                                          .inode_count = numbering.count,
                                          .blocks = (uint32_t)tree->blocks,
                                          .inodes_block = inodes.block};

    return tree_write(tree, &(struct inode){.size = BLOCK_SIZE}, SUPERBLOCK_OFFSET,
                      span_bytes(&superblock, sizeof superblock), err);
}
