/* Looks up, adds, removes and moves names. */
#include <stdio.h>

#include "vm-launcher/files/requests/request.h"
#include "vm-launcher/files/tree/creation.h"
#include "vm-launcher/files/tree/known.h"
#include "vm-launcher/files/tree/moves.h"
#include "vm-launcher/files/tree/open_files.h"
#include "vm-launcher/files/tree/recorder.h"
#include "vm-launcher/files/tree/removal.h"

/* Looks at the request's first or second name, which may be about to change. */
static int look_at_name(struct request *request, size_t index, struct file_node *folder,
                        struct place *place)
{
    request->own.node = 0;
    request->own.names[index].folder = folder->id;
    request->own.names[index].name = request->names[index];
    PASS_ON(place_enter_node(request->tree, folder, place));
    return place_look(request->tree, place, request->names[index]);
}

int handle_lookup(struct request *request)
{
    struct fuse_entry_out entry = {0};
    PLACE(place);

    PASS_ON(look_at_name(request, 0, request->node, &place));

    int result = describe_entry(request->tree, request->node, &place, &entry);

    if (result == -ENOENT)
        set_entry_lifetime(request->node, &entry);
    else
        PASS_ON(result);
    return REPLY(request, entry);
}

int handle_forget(struct request *request)
{
    uint64_t counted = request->node->lookups - 1; /* one is the request's own */
    uint64_t forgotten = request->in.forget.nlookup;

    request->node->lookups -= forgotten < counted ? forgotten : counted;
    return 0;
}

int handle_readlink(struct request *request)
{
    char target[PATH_MAX];
    PLACE(place);

    PASS_ON(node_locate(request->tree, request->node, &place));
    PASS_ON(place_read_link(request->tree, &place, target));
    return reply_add(request, target, strlen(target));
}

static int make(struct request *request, const struct new_file *file)
{
    struct fuse_entry_out entry;
    AUTO_CLOSE int fd = -1;
    PLACE(place);

    PASS_ON(look_at_name(request, 0, request->node, &place));
    PASS_ON(place_create(request->tree, &place, file, &fd));
    if (!S_ISDIR(file->mode))
        record_place(request->tree, REPORT_WRITE, &place, NULL);
    PASS_ON(describe_entry(request->tree, request->node, &place, &entry));
    return REPLY(request, entry);
}

int handle_mknod(struct request *request)
{
    return make(request, &(struct new_file){.mode = request->in.mknod.mode});
}

int handle_mkdir(struct request *request)
{
    return make(request, &(struct new_file){.mode = S_IFDIR | (request->in.mkdir.mode & ALLPERMS)});
}

int handle_symlink(struct request *request)
{
    return make(request,
                &(struct new_file){.mode = S_IFLNK | ACCESSPERMS, .target = request->names[1]});
}

int handle_create(struct request *request)
{
    const struct new_file file = {.mode = S_IFREG | (request->in.create.mode & ALLPERMS)};
    const struct fuse_open_out handle = {.fh = ++request->server->last_handle,
                                         .open_flags =
                                             open_flags_for_empty_file(request->in.create.flags)};
    struct file_tree *tree = request->tree;
    struct fuse_entry_out entry;
    AUTO_CLOSE int fd = -1;
    PLACE(place);

    PASS_ON(look_at_name(request, 0, request->node, &place));

    int result = place_create(tree, &place, &file, &fd);

    /* The host was first. This error makes the guest look again, and open that file. */
    if (result == -EEXIST && !(request->in.create.flags & O_EXCL))
        return -ESTALE;
    PASS_ON(result);

    int described = describe_entry(tree, request->node, &place, &entry);
    struct file_node *node = described == 0 ? nodes_get(&tree->nodes, entry.nodeid) : NULL;

    if (!node || (described = open_file_hold(tree, node)) < 0) {
        record_place(tree, REPORT_WRITE, &place, NULL);
        return described;
    }
    node->is_guests_own = true;
    open_file_adopt(tree, node->open, &place, &fd);
    open_file_dirty(node->open);
    PASS_ON(REPLY(request, entry));
    return REPLY(request, handle);
}

static int link_node(struct request *request, struct file_node *source)
{
    struct fuse_entry_out entry;
    PLACE(from);
    PLACE(to);

    PASS_ON(node_locate(request->tree, source, &from));
    PASS_ON(look_at_name(request, 0, request->node, &to));
    request->own.node = source->id;
    PASS_ON(place_link(request->tree, &from, &to));

    int result = describe_entry(request->tree, request->node, &to, &entry);

    record_place(request->tree, REPORT_WRITE, &to, NULL);
    return result < 0 ? result : REPLY(request, entry);
}

/* Runs `handle` with the second node that the request names, which it keeps alive meanwhile. */
static int with_node(struct request *request, uint64_t id,
                     int (*handle)(struct request *request, struct file_node *other))
{
    struct file_node *other = nodes_get(&request->tree->nodes, id);

    if (!other)
        return -ESTALE;
    other->lookups++;

    int result = handle(request, other);

    other->lookups--;
    node_free_if_unused(&request->tree->nodes, other);
    return result;
}

int handle_link(struct request *request)
{
    return with_node(request, request->in.link.oldnodeid, link_node);
}

static void forget_name(struct file_tree *tree, const struct file_node *folder, const char *name)
{
    struct link *link = links_find(&tree->nodes, folder, name);

    if (link)
        link_remove(&tree->nodes, link);
}

static int remove_name(struct request *request, bool is_folder)
{
    struct file_tree *tree = request->tree;
    PLACE(place);

    PASS_ON(look_at_name(request, 0, request->node, &place));
    if (place.layer == LAYER_NONE)
        return -ENOENT;
    if (S_ISDIR(place_type(&place)) != is_folder)
        return is_folder ? -ENOTDIR : -EISDIR;
    PASS_ON(place_check_changeable(tree, &place));
    if (is_folder)
        PASS_ON(folder_check_empty(tree, &place));

    struct unlinking unlinking = unlinking_begin(tree, &place);
    CLEANUP(doomed_file_close) struct doomed_file doomed;

    doomed_file_open(tree, &place, &doomed);
    PASS_ON(place_remove(tree, &place));
    record_removal(tree, &doomed);
    unlinking_end(tree, &unlinking);
    forget_name(tree, request->node, place.name);
    return 0;
}

int handle_unlink(struct request *request)
{
    return remove_name(request, false);
}

int handle_rmdir(struct request *request)
{
    return remove_name(request, true);
}

/* Takes the node off a name, and keeps it alive for give_name(). NULL if the name has none. */
static struct file_node *take_name(struct file_tree *tree, const struct file_node *folder,
                                   const char *name)
{
    struct link *link = links_find(&tree->nodes, folder, name);
    struct file_node *node = link ? link->node : NULL;

    if (node) {
        node->lookups++;
        link_remove(&tree->nodes, link);
    }
    return node;
}

static void give_name(struct file_tree *tree, struct file_node *folder, const char *name,
                      struct file_node *node)
{
    if (!node)
        return;
    if (!node_contains(node, folder))
        link_add(&tree->nodes, folder, name, node);
    node->lookups--;
    node_free_if_unused(&tree->nodes, node);
}

static int exchange(struct request *request, struct file_node *to_folder, struct place *from,
                    struct place *to)
{
    struct file_tree *tree = request->tree;

    if (to->layer == LAYER_NONE)
        return -ENOENT;
    PASS_ON(places_exchange(tree, from, to));

    struct file_node *first = take_name(tree, request->node, from->name);
    struct file_node *second = take_name(tree, to_folder, to->name);

    give_name(tree, to_folder, to->name, first);
    give_name(tree, request->node, from->name, second);
    place_look_again(tree, from);
    place_look_again(tree, to);
    record_place(tree, REPORT_RENAME, to, from->path);
    record_place(tree, REPORT_RENAME, from, to->path);
    return 0;
}

static int move(struct request *request, struct file_node *to_folder, struct place *from,
                struct place *to)
{
    struct file_tree *tree = request->tree;
    struct unlinking replaced = unlinking_begin(tree, to);

    PASS_ON(place_move(tree, from, to));
    unlinking_end(tree, &replaced);

    struct file_node *node = take_name(tree, request->node, from->name);

    forget_name(tree, to_folder, to->name);
    give_name(tree, to_folder, to->name, node);
    if (place_find(tree, to->path, to) < 0)
        to->layer = LAYER_NONE;
    record_place(tree, REPORT_RENAME, to, from->path);
    return 0;
}

static int rename_into(struct request *request, struct file_node *to_folder)
{
    uint32_t flags = request->in.rename.flags;
    PLACE(from);
    PLACE(to);

    if (flags && flags != RENAME_NOREPLACE && flags != RENAME_EXCHANGE)
        return -EINVAL;
    PASS_ON(look_at_name(request, 0, request->node, &from));
    PASS_ON(look_at_name(request, 1, to_folder, &to));
    if (from.layer == LAYER_NONE)
        return -ENOENT;
    if (to.layer != LAYER_NONE && flags == RENAME_NOREPLACE)
        return -EEXIST;
    if (to.layer != LAYER_NONE && from.volume == to.volume && file_id_equal(from.file, to.file))
        return 0;
    return flags == RENAME_EXCHANGE ? exchange(request, to_folder, &from, &to)
                                    : move(request, to_folder, &from, &to);
}

int handle_rename(struct request *request)
{
    return with_node(request, request->in.rename.newdir, rename_into);
}
