/* The changes that a guest lists after a setup, and its disk. What keyweir-image accepts must make
 * an image that it can read again, and that takes no more room than the guest's disk allows.
 *
 *   D F L N X  start the record of a folder, file, link, device or removal: a digit for its depth,
 *              and its name
 *   C  adds content to the file        H  adds a hole of as many blocks as its byte says
 *   A  an attribute    I  the inode    O  is opaque    R  a redirect    T  a link's target
 *   B  any field: its name, a NUL and its value. It overrides those of C and H.
 *   Z  bytes of the list itself
 */
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/nvlist.h"
#include "base/texts.h"
#include "tests/fuzz/fuzz.h"
#include "vm-launcher/store/image/convert/tree.h"

#define AUTHORITY "Q0EhQ0EhQ0EhQ0EhQ0EhQ0EhQ0EhQ0EhQ0EhQ0EhQ0EhQ0EhQ0EhQ0EhQ0EhQ0Eh\n"

enum {
    DISK_BLOCKS = 64,
    BASE_BLOCKS_MAX = 32, /* for the first image, and the result's inodes */
};

struct guest {
    struct buffer list;
    int disk;
    uint64_t blocks_used;
    /* Of the record that is being made. */
    struct buffer fields;
    struct buffer extents;
    uint64_t size;
};

/* keyweir-image frees no tree, since it exits. So the folders are noted here. */
static struct table folders;

struct result real_put(struct tree *tree, struct tree_place place, struct inode *inode,
                       struct error *err) __asm__("__real_tree_put");
struct result note_and_put(struct tree *tree, struct tree_place place, struct inode *inode,
                           struct error *err) REPLACES(tree_put);

struct result note_and_put(struct tree *tree, struct tree_place place, struct inode *inode,
                           struct error *err)
{
    require_ok(
        table_put(&folders, span_bytes(&place.folder, sizeof(struct inode *)), place.folder));
    return real_put(tree, place, inode, err);
}

static void free_entries(void *folder)
{
    table_forget(&((struct inode *)folder)->entries);
}

static void free_tree(struct tree *tree)
{
    table_clear(&folders, free_entries);
    arena_free(&tree->arena);
}

static struct inode *add_inode(struct tree *tree, struct inode *folder, const char *name,
                               uint32_t type)
{
    struct inode *inode = arena_alloc(&tree->arena, sizeof *inode);
    struct error err;

    require(inode);
    inode->mode = type | 0755;
    require_ok(
        tree_put(tree, (struct tree_place){.folder = folder, .name = span_of(name)}, inode, &err));
    return inode;
}

/* In keyweir-image, the image's description follows, and so completes the last block. */
static struct result finish(struct tree *tree, struct error *err)
{
    TRY(erofs_finish(tree, err));
    return tree_cut_output(tree, tree->blocks, err);
}

/* It has the folders /a/b/c, and a file in each. */
static void write_first_image(int output)
{
    static const char *const names[] = {"a", "b", "c", NULL};
    struct tree tree = {
        .root = {.mode = S_IFDIR | 0755, .parent = &tree.root}, .output = output, .blocks = 1};
    struct inode *folder = &tree.root;
    struct error err;

    TEXTS_FOREACH (name, names) {
        add_inode(&tree, folder, "file", S_IFREG);
        folder = add_inode(&tree, folder, name, S_IFDIR);
    }
    add_inode(&tree, folder, "file", S_IFREG);
    require_ok(finish(&tree, &err));
    free_tree(&tree);
}

static void end_record(struct guest *guest)
{
    if (guest->fields.len) {
        nv_add_number(&guest->fields, "size", guest->size);
        nv_add_bytes(&guest->fields, "extents", buffer_span(&guest->extents));
        buffer_add_prefixed(&guest->list, buffer_span(&guest->fields), NV_LENGTH_SIZE);
    }
    buffer_free(&guest->fields);
    buffer_free(&guest->extents);
    guest->size = 0;
}

static void add_field(struct guest *guest, struct span name, struct span value)
{
    buffer_add(&guest->fields, name);
    buffer_add_number(&guest->fields, 0, 1);
    buffer_add_prefixed(&guest->fields, value, NV_LENGTH_SIZE);
}

static void start_record(struct guest *guest, uint32_t type, struct span bytes)
{
    struct cursor in = cursor_over(bytes);

    end_record(guest);
    nv_add_number(&guest->fields, "depth", cursor_u8(&in) % 8);
    nv_add_number(&guest->fields, type ? "mode" : "is_removed", type ? type : true);

    size_t name = nv_begin(&guest->fields, "name");

    buffer_add(&guest->fields, in.rest);
    buffer_add_number(&guest->fields, 0, 1);
    nv_end(&guest->fields, name);
}

static void add_content(struct guest *guest, struct span bytes)
{
    uint64_t in_file = (guest->size + BLOCK_SIZE - 1) / BLOCK_SIZE * BLOCK_SIZE;
    uint64_t on_disk = guest->blocks_used++ % DISK_BLOCKS * BLOCK_SIZE;

    bytes = span_first(bytes, BLOCK_SIZE);
    require(pwrite(guest->disk, bytes.data, bytes.len, (off_t)on_disk) == (ssize_t)bytes.len);
    buffer_add_number(&guest->extents, in_file, 8);
    buffer_add_number(&guest->extents, on_disk, 8);
    buffer_add_number(&guest->extents, bytes.len, 8);
    guest->size = in_file + bytes.len;
}

static void take_step(struct guest *guest, struct script_step step)
{
    static const uint32_t types[UINT8_MAX + 1] = {
        ['D'] = S_IFDIR, ['F'] = S_IFREG, ['L'] = S_IFLNK, ['N'] = S_IFCHR};
    static const char *const fields[UINT8_MAX + 1] = {
        ['A'] = "attribute", ['I'] = "inode", ['R'] = "redirect", ['T'] = "target"};
    uint8_t letter = (uint8_t)step.letter;

    if (types[letter] || letter == 'X') {
        start_record(guest, types[letter], step.bytes);
    } else if (fields[letter]) {
        nv_add_bytes(&guest->fields, fields[letter], step.bytes);
    } else if (letter == 'O') {
        nv_add_number(&guest->fields, "is_opaque", true);
    } else if (letter == 'C') {
        add_content(guest, step.bytes);
    } else if (letter == 'H') {
        guest->size += (uint64_t)cursor_u8(&(struct cursor){.rest = step.bytes}) * BLOCK_SIZE;
    } else if (letter == 'B') {
        struct span name = span_split(&step.bytes, '\0');

        add_field(guest, name, step.bytes);
    } else if (letter == 'Z') {
        end_record(guest);
        buffer_add(&guest->list, step.bytes);
    }
}

static bool apply(const struct guest *guest, int output)
{
    FILE *list = fmemopen(guest->list.data, guest->list.len, "r");
    const struct change_source source = {
        .list = list, .disk = guest->disk, .authority = SPAN(AUTHORITY)};
    struct tree tree = {.output = output};
    struct error err = {0};

    require(list);

    bool is_accepted =
        !result_failed(changes_add(&tree, source, &err)) && !result_failed(finish(&tree, &err));
    bool is_empty = guest->list.len == NV_LENGTH_SIZE;

    require(is_accepted || (*err.text && !is_empty));
    free_tree(&tree);
    fclose(list);
    return is_accepted;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_CLOSE int disk = memfd_create("disk", 0);
    AUTO_CLOSE int output = memfd_create("image", 0);
    struct span script = span_bytes(data, size);
    struct guest guest = {.disk = disk};
    struct stat status;

    require(ftruncate(disk, (off_t)DISK_BLOCKS * BLOCK_SIZE) == 0);
    for (struct script_step step; script_next(&script, &step);)
        take_step(&guest, step);
    end_record(&guest);
    buffer_add_number(&guest.list, 0, NV_LENGTH_SIZE);
    write_first_image(output);
    if (apply(&guest, output)) {
        struct tree next = {.output = output};
        struct error err;

        require_ok(erofs_read(&next, &next.root, &err));
        free_tree(&next);
    }
    require(fstat(output, &status) == 0 &&
            status.st_blocks * 512 <= (2L * DISK_BLOCKS + BASE_BLOCKS_MAX) * BLOCK_SIZE);
    buffer_free(&guest.list);
    return 0;
}
