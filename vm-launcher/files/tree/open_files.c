#include "vm-launcher/files/tree/open_files.h"

#include "base/clock.h"
#include "vm-launcher/files/tree/contents.h"
#include "vm-launcher/files/tree/copies.h"
#include "vm-launcher/files/tree/known.h"
#include "vm-launcher/files/tree/locks.h"
#include "vm-launcher/files/tree/marks.h"
#include "vm-launcher/files/tree/recorder.h"
#include "vm-launcher/files/tree/shadows.h"
#include "vm-launcher/host_change.h"
#include "vm-launcher/inspect/client.h"

enum {
    RECORD_OPEN_FILE_AFTER_MS = 60 * 1000
};

static void leave_list(struct file_tree *tree, struct open_file *file)
{
    if (file->fd >= 0)
        TAILQ_REMOVE(&tree->open_files, file, list);
    else
        TAILQ_REMOVE(&tree->idle_files, file, list);
}

/* Takes over `fd`, which may be -1. */
static void set_descriptor(struct file_tree *tree, struct open_file *file, int fd, bool is_writable)
{
    leave_list(tree, file);
    tree->descriptor_count -= file->fd >= 0;
    fd_close(&file->fd);
    file->fd = fd;
    file->is_writable = fd >= 0 && is_writable;
    tree->descriptor_count += fd >= 0;
    if (fd >= 0)
        TAILQ_INSERT_TAIL(&tree->open_files, file, list);
    else
        TAILQ_INSERT_TAIL(&tree->idle_files, file, list);
}

void open_files_make_room(struct file_tree *tree)
{
    struct open_file *next;

    for (struct open_file *file = TAILQ_FIRST(&tree->open_files);
         file && tree->descriptor_count >= tree->setup.open_files_max; file = next) {
        next = TAILQ_NEXT(file, list);
        if (file->node->links && next)
            set_descriptor(tree, file, -1, false);
    }
}

int open_file_hold(struct file_tree *tree, struct file_node *node)
{
    if (!S_ISREG(node->type))
        return S_ISDIR(node->type) ? -EISDIR : -EINVAL;
    if (!node->open) {
        if (!(node->open = malloc(sizeof *node->open)))
            return -ENOMEM;
        *node->open =
            (struct open_file){.node = node, .fd = -1, .lock_stand_in = -1, .exclusion = -1};
        TAILQ_INSERT_TAIL(&tree->idle_files, node->open, list);
    }
    node->open->handle_count++;
    return 0;
}

void open_file_release(struct file_tree *tree, struct file_node *node)
{
    struct open_file *file = node->open;
    struct statx status;

    if (!file || --file->handle_count)
        return;
    open_file_record(tree, file);
    locks_drop_all(tree, file);
    if (file->layer == LAYER_SHADOW && file->fd >= 0 && status_at(file->fd, "", &status) == 0 &&
        !status.stx_nlink)
        tree->shadows.size -= blocks_size(&status);
    set_descriptor(tree, file, -1, false);
    leave_list(tree, file);
    free(file->last_path);
    free(MOVE(node->open));
}

static void decide(struct file_tree *tree, struct open_file *file, const struct place *place)
{
    file->layer = place->layer;
    file->is_guarded = place_is_guarded(place);
    file->is_shadowed = place_is_shadowed(tree, place, S_IFREG);
    file->epoch = tree->epoch;
    file->decided_ms = clock_ms();
}

static bool needs_copy(const struct open_file *file)
{
    return file->is_shadowed && file->layer != LAYER_SHADOW;
}

static int open_descriptor(struct file_tree *tree, struct open_file *file, struct place *place,
                           bool is_writable)
{
    open_files_make_room(tree);

    /* Those that are left have no name by which they could be opened again. */
    AUTO_CLOSE int fd = file->fd < 0 && tree->descriptor_count > tree->setup.open_files_max
                            ? -EMFILE
                            : place_open(tree, place, is_writable ? O_RDWR : O_RDONLY);

    PASS_ON(fd);
    PASS_ON(contents_sniff(tree, place, fd));
    file->is_guarded = place_is_guarded(place);
    set_descriptor(tree, file, fd_move(&fd), is_writable);
    return 0;
}

int open_file_use_at(struct file_tree *tree, struct open_file *file, struct place *place,
                     enum file_access access, bool keeps_content)
{
    bool writes = access == ACCESS_WRITE;

    if (place->is_blocked)
        return -EACCES;
    if (writes && place_volume(tree, place)->is_read_only)
        return -EROFS;
    decide(tree, file, place);
    if (writes && needs_copy(file)) {
        PASS_ON(copy_up(tree, place, keeps_content));
        decide(tree, file, place);
    }
    return file->fd >= 0 && (file->is_writable || !writes)
               ? 0
               : open_descriptor(tree, file, place, writes);
}

/* The guest has removed a file of the host's that it only shadows, and now writes to it. */
static int copy_removed_file(struct file_tree *tree, struct open_file *file)
{
    int fd = copy_without_name(tree, file->fd, file->is_guarded);

    PASS_ON(fd);
    set_descriptor(tree, file, fd, true);
    file->layer = LAYER_SHADOW;
    file->is_guarded = false;
    node_unindex(&tree->nodes, file->node);
    node_keep_inode(tree, file->node);
    file->node->file = (struct file_id){0};
    return 0;
}

/* The guest has removed its name for the file, which the host still has by another. */
static bool is_as_guest_left_it(const struct open_file *file, const struct statx *status,
                                enum file_access access)
{
    return file->last_path && stamp_of(status) == file->stamp_at_unlink &&
           (access == ACCESS_READ || needs_copy(file));
}

/* If the host has moved the file to a place that is not known, that may be a hidden one, or lie
 * outside the volume. */
static int use_without_name(struct file_tree *tree, struct open_file *file, enum file_access access)
{
    const struct mark *mark = mark_find(tree, file->node->file);
    struct statx status;

    if (file->fd < 0 || status_at(file->fd, "", &status) < 0 ||
        (status.stx_nlink && file->layer == LAYER_HOST &&
         !is_as_guest_left_it(file, &status, access)) ||
        (mark && (mark->is_hidden || mark->view != VIEW_AS_IS)))
        return -ESTALE;
    file->is_shadowed |= mark && mark->is_shadowed;
    file->is_guarded |= mark && mark->has_verdict && status.stx_size <= INSPECTED_SIZE_MAX;
    if (access == ACCESS_READ || (file->is_writable && !needs_copy(file)))
        return 0;
    if (tree->setup.plan->volumes[file->node->volume].is_read_only)
        return -EROFS;
    if (needs_copy(file))
        return copy_removed_file(tree, file);

    int fd = reopen(file->fd, O_RDWR);

    PASS_ON(fd);
    set_descriptor(tree, file, fd, true);
    return 0;
}

int open_file_use(struct file_tree *tree, struct open_file *file, enum file_access access)
{
    if (file->fd >= 0) {
        TAILQ_REMOVE(&tree->open_files, file, list);
        TAILQ_INSERT_TAIL(&tree->open_files, file, list);
    }
    if (file->fd >= 0 && file->node->links && file->epoch == tree->epoch &&
        clock_ms() - file->decided_ms < UNWATCHED_CACHE_MS &&
        (access == ACCESS_READ || (file->is_writable && !needs_copy(file))))
        return 0;

    PLACE(place);
    int found = node_locate(tree, file->node, &place);

    if (found == -ESTALE)
        return use_without_name(tree, file, access);
    return found < 0 ? found : open_file_use_at(tree, file, &place, access, true);
}

void open_file_adopt(struct file_tree *tree, struct open_file *file, const struct place *place,
                     int *fd)
{
    open_files_make_room(tree);
    set_descriptor(tree, file, fd_move(fd), true);
    decide(tree, file, place);
}

void open_file_before_unlink(struct file_tree *tree, struct file_node *node, struct place *place)
{
    struct open_file *file = node ? node->open : NULL;

    if (!file)
        return;
    decide(tree, file, place);
    /* The host keeps such a file, so what is written from now on must go to a copy. */
    file->is_shadowed |= place->treatment.stays_on_host;

    struct mark *mark = mark_find(tree, place->file);

    /* A verdict from an earlier name is out of date, and would guard the file again. */
    if (mark && !mark_is_cover(mark) && !file->is_guarded && place->status.stx_nlink == 1)
        mark->has_verdict = false;
    if (file->fd < 0)
        open_descriptor(tree, file, place, false);
    file->is_guarded &= place->status.stx_size <= INSPECTED_SIZE_MAX;
    open_file_record(tree, file);
    free(file->last_path);
    file->last_path = strdup(place->path);
}

void open_file_after_unlink(struct file_node *node)
{
    struct statx status;

    if (node && node->open && node->open->fd >= 0 && status_at(node->open->fd, "", &status) == 0)
        node->open->stamp_at_unlink = stamp_of(&status);
}

void open_file_follow(struct file_tree *tree, struct file_node *node, const struct place *place)
{
    if (!node->open)
        return;
    set_descriptor(tree, node->open, -1, false);
    decide(tree, node->open, place);
}

void open_file_dirty(struct open_file *file)
{
    if (!file->dirty_ms)
        file->dirty_ms = clock_ms();
}

void open_file_record(struct file_tree *tree, struct open_file *file)
{
    char path[PATH_MAX];

    if (!file->dirty_ms)
        return;
    file->dirty_ms = 0;
    if (file->fd < 0)
        open_file_use(tree, file, ACCESS_READ);

    bool has_name = file->node->links && link_path(file->node->links, path) == 0;
    struct recorded_change change = {.action = REPORT_WRITE,
                                     .volume = file->node->volume,
                                     .path = has_name ? path : file->last_path,
                                     .is_shadowed = file->layer == LAYER_SHADOW};
    struct statx status;

    /* Nobody can find what is written to a file that is gone. */
    if (!has_name && file->fd >= 0 && status_at(file->fd, "", &status) == 0 && !status.stx_nlink)
        return;
    record_change(tree, &change, file->fd);
}

static struct open_file *any_file(const struct file_tree *tree)
{
    return TAILQ_EMPTY(&tree->open_files) ? TAILQ_FIRST(&tree->idle_files)
                                          : TAILQ_FIRST(&tree->open_files);
}

/* Recording a file may move others between the lists, so this goes by the nodes. */
void open_files_record_old(struct file_tree *tree)
{
    uint64_t now = clock_ms();

    for (size_t slot = 0; any_file(tree) && slot < tree->nodes.slot_count; slot++) {
        const struct file_node *node = nodes_in_slot(&tree->nodes, slot);

        if (node && node->open && node->open->dirty_ms &&
            now - node->open->dirty_ms >= RECORD_OPEN_FILE_AFTER_MS)
            open_file_record(tree, node->open);
    }
}

void open_files_close_all(struct file_tree *tree)
{
    for (struct open_file *file; (file = any_file(tree));) {
        file->handle_count = 1;
        open_file_release(tree, file->node);
    }
}
