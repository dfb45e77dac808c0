/* Lists folders. A name's position is its hash, so it stays the same however the folder changes,
 * and the guest needs no handle. */
#include <dirent.h>
#include <time.h>

#include "vm-launcher/files/requests/request.h"
#include "vm-launcher/files/tree/change_queue.h"
#include "vm-launcher/files/tree/known.h"

enum {
    FIRST_POSITION = 3, /* after . and .. */
    LISTINGS_SIZE_MAX = 256 << 20,
    /* Two changes within this time may leave a folder with the same timestamp. */
    TIMESTAMP_STEP_MAX_S = 2,
};

struct listed_name {
    uint64_t position;
    uint64_t offset; /* in `names` */
};

/* The names that a folder had when the guest began to read it. */
struct listing {
    const struct nodes *nodes;
    uint64_t folder;
    struct buffer sorted; /* of struct listed_name */
    struct buffer names;
};

static void listing_free(struct listing *listing)
{
    if (!listing)
        return;
    buffer_free(&listing->sorted);
    buffer_free(&listing->names);
    free(listing);
}
DEFINE_OWNED(struct listing, listing_free)

void listings_free(struct file_server *server)
{
    for (size_t i = 0; i < LISTINGS_MAX; i++)
        listing_free(MOVE(server->listings[i]));
}

static size_t listing_size(const struct listing *listing)
{
    return listing->sorted.len + listing->names.len;
}

static int add_name(const char *name, void *context)
{
    struct listing *listing = context;
    const struct listed_name listed = {.position = (name_hash(listing->nodes, 0, name) >> 2) +
                                                   FIRST_POSITION,
                                       .offset = listing->names.len};

    buffer_add(&listing->sorted, span_bytes(&listed, sizeof listed));
    buffer_add_string(&listing->names, name);
    return listing->sorted.failed || listing->names.failed ||
                   listing_size(listing) > LISTINGS_SIZE_MAX
               ? -ENOMEM
               : 0;
}

static int compare_positions(const void *a, const void *b)
{
    uint64_t first = ((const struct listed_name *)a)->position;
    uint64_t second = ((const struct listed_name *)b)->position;

    return (first > second) - (first < second);
}

static int listing_make(const struct request *request, const struct place *inside,
                        struct listing **out)
{
    OWNED(listing_free) struct listing *listing = calloc(1, sizeof *listing);

    if (!listing)
        return -ENOMEM;
    listing->nodes = &request->tree->nodes;
    listing->folder = request->node->id;
    PASS_ON(place_each_name(inside, add_name, listing));
    if (listing->sorted.len)
        qsort(listing->sorted.data, listing->sorted.len / sizeof(struct listed_name),
              sizeof(struct listed_name), compare_positions);
    *out = MOVE(listing);
    return 0;
}

/* NULL if none is kept. */
static struct listing *take_listing(struct file_server *server, uint64_t folder)
{
    for (size_t i = 0; i < LISTINGS_MAX; i++)
        if (server->listings[i] && server->listings[i]->folder == folder)
            return MOVE(server->listings[i]);
    return NULL;
}

/* The oldest make room. They are made again if the guest comes back to them. */
static void keep_listing(struct file_server *server, struct listing *listing)
{
    size_t size = 0;

    for (size_t i = 0; i < LISTINGS_MAX; i++) {
        struct listing *older = server->listings[i];

        if (listing && (size += listing_size(listing)) > LISTINGS_SIZE_MAX)
            listing_free(MOVE(listing));
        server->listings[i] = listing;
        if (!(listing = older))
            break;
    }
    listing_free(listing);
}

static size_t first_after(const struct listed_name *sorted, size_t count, uint64_t position)
{
    size_t low = 0;

    while (low < count) {
        size_t middle = low + (count - low) / 2;

        if (sorted[middle].position <= position)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

struct page {
    struct request *request;
    bool has_attributes;
    size_t room;
};

static size_t entry_size(const struct page *page, const char *name)
{
    return FUSE_DIRENT_ALIGN(
        (page->has_attributes ? FUSE_NAME_OFFSET_DIRENTPLUS : FUSE_NAME_OFFSET) + strlen(name));
}

static void add_entry(struct page *page, const struct fuse_entry_out *entry, const char *name,
                      uint64_t position)
{
    const struct fuse_dirent dirent = {.ino = entry->attr.ino,
                                       .off = position,
                                       .namelen = (uint32_t)strlen(name),
                                       .type = IFTODT(entry->attr.mode)};
    size_t end = page->request->out_len + entry_size(page, name);

    page->room -= entry_size(page, name);
    if (page->has_attributes)
        reply_add(page->request, entry, sizeof *entry);
    reply_add(page->request, &dirent, FUSE_NAME_OFFSET);
    reply_add(page->request, name, dirent.namelen);
    reply_add(page->request, &(uint64_t){0}, end - page->request->out_len);
}

static void add_dots(struct page *page, uint64_t after)
{
    const struct file_node *folder = page->request->node;
    const struct file_node *nodes[] = {folder, folder->links ? folder->links->folder : folder};
    static const char *const names[] = {".", ".."};

    for (uint64_t i = after; i < COUNT_OF(names) && entry_size(page, names[i]) <= page->room; i++)
        add_entry(page,
                  &(struct fuse_entry_out){
                      .attr = {.ino = nodes[i]->shown_inode ? nodes[i]->shown_inode : 1,
                               .mode = S_IFDIR}},
                  names[i], i + 1);
}

static int add_place(struct page *page, struct place *place, const char *name, uint64_t position)
{
    struct file_tree *tree = page->request->tree;
    struct fuse_entry_out entry = {0};
    int result = place_look(tree, place, name);

    /* It was replaced just now. To leave it out would look like a deletion. */
    if (result == -ESTALE)
        result = place_look_again(tree, place);
    PASS_ON(result);
    if (place->layer == LAYER_NONE)
        return 0;
    if (!page->has_attributes || describe_entry(tree, page->request->node, place, &entry) < 0) {
        const struct file_node *node = nodes_find(&tree->nodes, place->volume, place->file);

        entry.attr.ino = node ? node->shown_inode : inode_to_show(tree, place->volume, place->file);
        entry.attr.mode = place_type(place);
    }
    add_entry(page, &entry, name, position);
    return 0;
}

static int fill(struct page *page, const struct listing *listing, struct place *inside,
                uint64_t after)
{
    const struct listed_name *sorted = (const struct listed_name *)listing->sorted.data;
    size_t count = listing->sorted.len / sizeof *sorted;

    add_dots(page, after);
    for (size_t i = first_after(sorted, count, after); i < count; i++) {
        const char *name = listing->names.data + sorted[i].offset;

        if (entry_size(page, name) > page->room)
            break;
        if (i == 0 || sorted[i - 1].position != sorted[i].position)
            PASS_ON(add_place(page, inside, name, sorted[i].position));
    }
    return 0;
}

/* The guest keeps a listing until the folder's timestamp changes. */
static void doubt_young_listing(struct request *request, const struct place *inside)
{
    struct statx status;

    if (!request->node->is_watched && inside->host_folder >= 0 &&
        status_at(inside->host_folder, "", &status) == 0 &&
        status.stx_ctime.tv_sec + TIMESTAMP_STEP_MAX_S >= time(NULL))
        change_drop_content(request->tree, request->node);
}

static int list(struct request *request, bool has_attributes)
{
    const struct fuse_read_in *in = &request->in.read;
    OWNED(listing_free) struct listing *listing = take_listing(request->server, request->node->id);
    size_t room = vectors_size(request->out);
    struct page page = {.request = request,
                        .has_attributes = has_attributes,
                        .room = in->size < room ? in->size : room};
    PLACE(inside);

    PASS_ON(place_enter_node(request->tree, request->node, &inside));
    if (in->offset == 0)
        listing_free(MOVE(listing));
    if (!listing)
        PASS_ON(listing_make(request, &inside, &listing));

    int result = fill(&page, listing, &inside, in->offset);

    if (!request->out_len) {
        doubt_young_listing(request, &inside);
        return result;
    }
    /* After a failure the guest still gets the names so far, and the error with its next request.
     */
    keep_listing(request->server, MOVE(listing));
    return 0;
}

int handle_readdir(struct request *request)
{
    return list(request, false);
}

int handle_readdirplus(struct request *request)
{
    return list(request, true);
}
