#include "vm-launcher/files/tree/removal.h"

#include "vm-launcher/files/tree/marks.h"
#include "vm-launcher/files/tree/open_files.h"
#include "vm-launcher/files/tree/shadows.h"

struct emptiness_check {
    struct file_tree *tree;
    struct place *inside;
};

static int check_unseen(const char *name, void *context)
{
    const struct emptiness_check *check = context;

    PASS_ON(place_look(check->tree, check->inside, name));
    return check->inside->layer == LAYER_NONE ? 0 : -ENOTEMPTY;
}

int folder_check_empty(struct file_tree *tree, const struct place *place)
{
    PLACE(inside);

    PASS_ON(place_enter(tree, place->path, &inside));
    return place_each_name(&inside, check_unseen,
                           &(struct emptiness_check){.tree = tree, .inside = &inside});
}

int place_remove(struct file_tree *tree, struct place *place)
{
    mode_t type = place_type(place);

    if (!place->host.stx_mode)
        return shadow_remove(tree, place);
    if (place_is_shadowed(tree, place, type) || place->treatment.stays_on_host)
        return shadow_white_out(tree, place);
    if (unlinkat(place->host_folder, place->name, S_ISDIR(type) ? AT_REMOVEDIR : 0) == 0)
        return shadow_remove(tree, place);
    /* The host keeps the folder for the covered files in it. */
    return errno == ENOTEMPTY ? shadow_white_out(tree, place) : or_errno(-1);
}

struct unlinking unlinking_begin(struct file_tree *tree, struct place *place)
{
    if (place->layer == LAYER_NONE)
        return (struct unlinking){0};

    struct file_node *node = nodes_find(&tree->nodes, place->volume, place->file);

    open_file_before_unlink(tree, node, place);
    return (struct unlinking){.node = node ? node->id : 0,
                              .file = place->file,
                              .is_last_name =
                                  place->status.stx_nlink == 1 || S_ISDIR(place_type(place))};
}

void unlinking_end(struct file_tree *tree, const struct unlinking *unlinking)
{
    struct file_node *node = nodes_get(&tree->nodes, unlinking->node);
    const struct mark *mark = mark_find(tree, unlinking->file);

    open_file_after_unlink(node);
    if (!unlinking->is_last_name)
        return;
    if (node)
        node_unindex(&tree->nodes, node);
    if (mark && !mark_is_cover(mark) && !(node && node->open))
        mark_remove(tree, unlinking->file);
}
