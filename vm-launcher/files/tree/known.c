#include "vm-launcher/files/tree/known.h"

#include <stdio.h>

#include "vm-launcher/files/tree/change_queue.h"
#include "vm-launcher/files/tree/marks.h"
#include "vm-launcher/files/tree/open_files.h"
#include "vm-launcher/files/tree/watches.h"
#include "vm-launcher/inspect/client.h"

enum {
    STEADY_TRIES = 16,
    SPARE_INODE_SHIFT = 40,
};

static struct span key_of(const uint64_t *inode)
{
    return span_bytes(inode, sizeof *inode);
}

/* The guest sees one file system for each volume, so inodes of other devices are moved aside. */
uint64_t inode_to_show(const struct file_tree *tree, size_t volume, struct file_id file)
{
    uint64_t inode = file.inode ^ (uint64_t)(file.device ^ tree->devices[volume]) * 0x9e3779b1
                                      << 32;

    /* The first tries are the same each time, so that a listing agrees with a later lookup. */
    for (int tries = 0; table_get(&tree->lent_inodes, key_of(&inode)); tries++)
        inode += (tries < STEADY_TRIES ? 1 : tree->epoch | 1) << SPARE_INODE_SHIFT;
    return inode;
}

void node_keep_inode(struct file_tree *tree, struct file_node *node)
{
    node->is_kept = true; /* only the node knows the number */
    if (result_failed(table_put(&tree->lent_inodes, key_of(&node->shown_inode), node)))
        node->shown_inode = inode_to_show(tree, node->volume, node->file);
}

void node_return_inode(struct file_tree *tree, const struct file_node *node)
{
    if (table_get(&tree->lent_inodes, key_of(&node->shown_inode)) == node)
        table_remove(&tree->lent_inodes, key_of(&node->shown_inode));
}

static bool stands_for(const struct file_node *node, const struct place *place)
{
    return node->type == place_type(place) && file_id_equal(node->file, place->file);
}

static int look_at_link(struct file_tree *tree, const struct link *link, struct place *place)
{
    char path[PATH_MAX];

    PASS_ON(link_path(link, path));

    int result = place_find(tree, path, place);

    return result == -ENOENT || (result == 0 && !stands_for(link->node, place)) ? -ESTALE : result;
}

int node_locate(struct file_tree *tree, struct file_node *node, struct place *place)
{
    int result = -ESTALE;

    node->lookups++; /* so that it outlasts its names */
    while (node->links && (result = look_at_link(tree, node->links, place)) == -ESTALE) {
        change_drop_name(tree, node->links->folder, node->links->name);
        link_remove(&tree->nodes, node->links);
    }
    node->lookups--;
    return result;
}

static int study(struct file_tree *tree, const char *work_tree)
{
    CLEANUP(cover_rules_free) struct cover_rules found = {0};
    struct error err;

    if (result_failed(inspector_study_repository(tree->setup.inspector, work_tree, &found, &err))) {
        notice("%s", err.text);
        return -EIO;
    }
    return rules_extend(tree, &found);
}

static bool is_work_tree(const struct place *place)
{
    char path[NAME_MAX + sizeof "/.git"];
    struct statx status;

    snprintf(path, sizeof path, "%.*s/.git", NAME_MAX, place->name);
    return place->layer == LAYER_HOST && strcmp(place->name, ".git") != 0 &&
           status_at(place->host_folder, path, &status) == 0;
}

/* Gives a folder a node, and so a watch, even if the guest never looks at it. NULL if there is no
 * such folder. */
/* NOLINTNEXTLINE(misc-no-recursion): it does not go on from a .git */
static struct file_node *keep_watched(struct file_tree *tree, struct file_node *folder,
                                      const char *name)
{
    struct file_node *node;
    PLACE(place);

    if (!folder || place_enter_node(tree, folder, &place) < 0 ||
        place_look(tree, &place, name) < 0 || !S_ISDIR(place_type(&place)) ||
        node_learn(tree, folder, &place, &node) < 0)
        return NULL;
    node->is_kept = true;
    return node;
}

/* A repository's settings can name hooks anywhere in its work tree. So they are read before the
 * guest gets to see any of that, and watched from then on. */
/* NOLINTNEXTLINE(misc-no-recursion): it does not go on from a .git */
static int meet_repository(struct file_tree *tree, struct file_node *folder,
                           const struct place *place)
{
    if (!is_work_tree(place))
        return 0;
    if (!place->treatment.is_in_git_folder)
        keep_watched(tree, keep_watched(tree, folder, ".git"), "hooks");
    return study(tree, place->host_path);
}

void repository_study_again(struct file_tree *tree, struct file_node *folder)
{
    for (; folder->links; folder = folder->links->folder) {
        char path[PATH_MAX];
        PLACE(place);

        if (link_path(folder->links, path) == 0 && place_find(tree, path, &place) == 0 &&
            is_work_tree(&place)) {
            meet_repository(tree, folder, &place);
            return;
        }
    }
}

/* A folder has one name. One that the host shows in two places gets a node for each. */
static struct file_node *find_by_file(struct file_tree *tree, const struct file_node *folder,
                                      const struct place *place)
{
    struct file_node *node = nodes_find(&tree->nodes, place->volume, place->file);
    PLACE(earlier);

    if (!node || node->type != place_type(place))
        return NULL;
    if (!S_ISDIR(node->type))
        return node;
    return node_contains(node, folder) || node_locate(tree, node, &earlier) != -ESTALE ? NULL
                                                                                       : node;
}

/* NOLINTNEXTLINE(misc-no-recursion): see meet_repository() */
static int add_name(struct file_tree *tree, struct file_node *folder, const struct place *place,
                    struct file_node **out)
{
    struct file_node *node = find_by_file(tree, folder, place);

    if (!node) {
        if (!(node = node_new(&tree->nodes, place->volume, place->file, place_type(place))))
            return -ENFILE;
        node->shown_inode = inode_to_show(tree, place->volume, place->file);
        node->stamp = stamp_of(&place->status);
    }

    int result = link_add(&tree->nodes, folder, place->name, node) ? 0 : -ENFILE;

    node->lookups++;
    if (result == 0 && S_ISDIR(node->type)) {
        watch_add(tree, node, place);
        if ((result = meet_repository(tree, node, place)) < 0)
            link_remove(&tree->nodes, node->links);
    }
    node->lookups--;
    if (result < 0)
        node_free_if_unused(&tree->nodes, node);
    *out = result < 0 ? NULL : node;
    return result;
}

/* NOLINTNEXTLINE(misc-no-recursion): see meet_repository() */
int node_learn(struct file_tree *tree, struct file_node *folder, const struct place *place,
               struct file_node **node)
{
    struct link *link = links_find(&tree->nodes, folder, place->name);

    if (link && stands_for(link->node, place)) {
        *node = link->node;
        return 0;
    }
    if (link)
        link_remove(&tree->nodes, link);
    return place->layer == LAYER_NONE ? -ENOENT : add_name(tree, folder, place, node);
}

void node_follow_copy(struct file_tree *tree, struct file_id before, const struct place *place)
{
    struct file_node *node = nodes_find(&tree->nodes, place->volume, before);

    if (!node || node->type != place_type(place))
        return;
    node_set_file(&tree->nodes, node, place->file);
    node_keep_inode(tree, node);
    if (S_ISDIR(node->type)) {
        watch_remove(tree, node);
        watch_add(tree, node, place);
    }
    open_file_follow(tree, node, place);
}
