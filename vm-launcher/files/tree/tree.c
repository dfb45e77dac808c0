#include "vm-launcher/files/tree/tree.h"

#include <stdio.h>

#include "base/paths.h"
#include "base/text.h"
#include "base/texts.h"
#include "vm-launcher/files/tree/change_queue.h"
#include "vm-launcher/files/tree/known.h"
#include "vm-launcher/files/tree/open_files.h"
#include "vm-launcher/files/tree/recorder.h"
#include "vm-launcher/files/tree/watches.h"

/* It exists if another engine has failed to boot this guest. */
static int open_new_folder(int store, const char *name)
{
    if (mkdirat(store, name, 0700) < 0 && errno != EEXIST)
        return or_errno(-1);
    return or_errno(openat(store, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

static int open_store(struct file_tree *tree)
{
    int store = tree->setup.store;

    PASS_ON(tree->shadows.files = open_new_folder(store, SHADOWS_FILES));
    PASS_ON(tree->shadows.redacted = open_new_folder(store, SHADOWS_REDACTED));
    tree->shadows.origins =
        openat(store, SHADOWS_ORIGINS, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    return or_errno(tree->shadows.origins);
}

/* The folders on the way to a blocked file must be listed too. */
static int note_blocked(struct file_tree *tree, const char *path)
{
    for (struct span rest = span_of(path); rest.len;) {
        struct span name = span_split(&rest, '/');
        struct span so_far = span_bytes(path, (size_t)(name.data - path) + name.len);

        if (result_failed(table_put(&tree->blocked, so_far, tree)))
            return -ENOMEM;
    }
    return 0;
}

/* Looking at a covered file marks it, so its other names are covered before the guest starts. */
static void mark_covered(struct file_tree *tree, const char *host_path)
{
    for (size_t i = 0; i < tree->setup.plan->volume_count; i++) {
        const char *below = path_within(host_path, tree->setup.plan->volumes[i].source);
        PLACE(place);
        char path[PATH_MAX];

        if (below && (size_t)snprintf(path, sizeof path, "%zu%s", i, below) < sizeof path)
            place_find(tree, path, &place);
    }
}

static void on_node_freed(struct file_node *node, void *tree)
{
    watch_remove(tree, node);
    node_return_inode(tree, node);
}

int tree_open(struct file_tree *tree, const struct tree_setup *setup)
{
    tree->setup = *setup;
    tree->shadows.files = tree->shadows.redacted = tree->shadows.origins = -1;
    tree->nodes = (struct nodes){.on_free = on_node_freed, .context = tree};
    TAILQ_INIT(&tree->open_files);
    TAILQ_INIT(&tree->idle_files);
    if (!nodes_open(&tree->nodes) || !(tree->watches = watches_new()) ||
        !(tree->changes = change_queue_new()) || !(tree->recorder = recorder_new(setup->reports)))
        return -ENOMEM;
    PASS_ON(open_store(tree));
    for (size_t i = 0; i < setup->plan->volume_count; i++) {
        struct statx status;

        PASS_ON(status_at(setup->volumes, number_text(i).text, &status));
        tree->devices[i] = file_id_of(&status).device;
    }
    TEXTS_FOREACH (path, setup->plan->blocked)
        PASS_ON(note_blocked(tree, path));
    TEXTS_FOREACH (path, setup->plan->covered)
        mark_covered(tree, path);
    return 0;
}

void tree_close(struct file_tree *tree)
{
    open_files_close_all(tree);
    recorder_free(tree);
    change_queue_free(tree->changes);
    watches_free(tree->watches);
    nodes_close(&tree->nodes);
    table_clear(&tree->marks, free);
    table_forget(&tree->blocked);
    table_forget(&tree->lent_inodes);
    fd_close(&tree->shadows.files);
    fd_close(&tree->shadows.redacted);
    fd_close(&tree->shadows.origins);
}
