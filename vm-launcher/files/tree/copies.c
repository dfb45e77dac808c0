#include "vm-launcher/files/tree/copies.h"

#include <stdio.h>

#include "base/descriptor_path.h"
#include "base/fd_io.h"
#include "base/file.h"
#include "vm-launcher/files/tree/contents.h"
#include "vm-launcher/files/tree/creation.h"
#include "vm-launcher/files/tree/known.h"
#include "vm-launcher/files/tree/shadows.h"
#include "vm-launcher/inspect/client.h"

int read_visible(struct file_tree *tree, struct place *place, int fd, struct buffer *out)
{
    PASS_ON(contents_sniff(tree, place, fd));

    int result = place_is_guarded(place) ? contents_read(tree, place, fd, out)
                                         : read_whole(fd, INSPECTED_SIZE_MAX, out);

    return result == NEEDS_NO_GUARD ? -EFBIG : result;
}

/* `guard` is the treatment of a copy on the host, or NULL. */
static int copy_content(struct file_tree *tree, struct place *from, int to,
                        const struct treatment *guard)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    AUTO_CLOSE int source = place_open(tree, from, O_RDONLY);
    struct statx made;

    PASS_ON(source);
    PASS_ON(contents_sniff(tree, from, source));

    bool is_searched = guard && guard->content;
    int result =
        is_searched || place_is_guarded(from) ? read_visible(tree, from, source, &bytes) : -EFBIG;

    if (result == -EFBIG && (!is_searched || guard->content == CONTENT_MAYBE_KEY))
        return result_failed(fd_copy_sparse(source, to)) ? or_errno(-1) : 0;
    PASS_ON(result);
    if (result_failed(fd_write_all(to, buffer_span(&bytes))))
        return or_errno(-1);
    PASS_ON(status_at(to, "", &made));
    return is_searched ? contents_approve(tree, file_id_of(&made), buffer_span(&bytes)) : 0;
}

struct copy_target {
    int folder;
    const char *name;
    const struct treatment *guard;
    bool is_left_empty;
};

static int copy(struct file_tree *tree, struct place *from, struct copy_target to)
{
    struct new_file file = {.mode = from->status.stx_mode & ~(mode_t)(S_ISUID | S_ISGID)};
    char target[PATH_MAX] = "";

    if (from->is_blocked)
        return -EACCES;
    if (S_ISLNK(file.mode)) {
        PASS_ON(place_read_link(tree, from, target));
        file.target = target;
    }

    int made = make_at(to.folder, to.name, &file);

    PASS_ON(made);

    AUTO_CLOSE int fd = S_ISREG(file.mode) ? made : -1;
    int result = fd >= 0 && !to.is_left_empty ? copy_content(tree, from, fd, to.guard) : 0;

    if (result < 0)
        unlinkat(to.folder, to.name, 0);
    else
        copy_times(&from->status, to.folder, to.name);
    return result;
}

static int copy_to_draft(struct file_tree *tree, struct place *from, bool keeps_content)
{
    PASS_ON(shadow_begin_draft(tree, keeps_content ? (uint64_t)blocks_size(&from->status) : 0));
    return copy(tree, from,
                (struct copy_target){.folder = tree->setup.store,
                                     .name = SHADOW_DRAFT,
                                     .is_left_empty = !keeps_content});
}

int copy_without_name(struct file_tree *tree, int fd, bool is_guarded)
{
    CLEANUP(buffer_free) struct buffer bytes = {0};
    struct statx status;

    PASS_ON(status_at(fd, "", &status));
    if (is_guarded)
        PASS_ON(contents_read(tree, NULL, fd, &bytes));
    PASS_ON(shadow_begin_draft(tree, (uint64_t)blocks_size(&status)));

    AUTO_CLOSE int made =
        make_at(tree->setup.store, SHADOW_DRAFT,
                &(struct new_file){.mode = status.stx_mode & (S_IFMT | ACCESSPERMS)});

    PASS_ON(made < 0 ? made : or_errno(unlinkat(tree->setup.store, SHADOW_DRAFT, 0)));
    if (result_failed(is_guarded ? fd_write_all(made, buffer_span(&bytes))
                                 : fd_copy_sparse(fd, made)))
        return or_errno(-1);
    copy_times(&status, made, "");
    PASS_ON(status_at(made, "", &status));
    tree->shadows.size += blocks_size(&status);
    return fd_move(&made);
}

int copy_to_shadow(struct file_tree *tree, struct place *from, struct place *to)
{
    PASS_ON(copy_to_draft(tree, from, true));
    return shadow_put_draft(tree, to);
}

/* Another sandbox could put a folder or a link under the copy's temporary name. Where that would
 * gain it something, the copy gets its name by descriptor. */
static int replace_with_copy(struct file_tree *tree, const struct place *to, const char *copy_name)
{
    struct treatment as_folder = place_treatment_as(tree, to, S_IFDIR);
    int folder = to->host_folder;
    struct statx status;

    if (!as_folder.is_landmark || as_folder.is_in_git_folder)
        return or_errno(renameat(folder, copy_name, folder, to->name));

    AUTO_CLOSE int fd = or_errno(openat(folder, copy_name, O_PATH | O_NOFOLLOW | O_CLOEXEC));

    PASS_ON(fd < 0 ? fd : status_at(fd, "", &status));
    if (S_ISDIR(status.stx_mode) || S_ISLNK(status.stx_mode))
        return -ESTALE;
    PASS_ON(or_errno(unlinkat(folder, to->name, 0)));
    if (linkat(AT_FDCWD, descriptor_path_of(fd).text, folder, to->name, AT_SYMLINK_FOLLOW) == 0)
        return or_errno(unlinkat(folder, copy_name, 0));
    /* The file system has no hard links. */
    return or_errno(renameat(folder, copy_name, folder, to->name));
}

/* A file that is replaced stays whole until its successor is. */
int copy_to_host(struct file_tree *tree, struct place *from, struct place *to)
{
    const struct treatment guard = place_treatment_as(tree, to, place_type(from));
    struct copy_target target = {.folder = to->host_folder, .name = to->name, .guard = &guard};
    char temporary[sizeof ".keyweir-" + 16];

    if (!to->host.stx_mode)
        return copy(tree, from, target);
    snprintf(temporary, sizeof temporary, ".keyweir-%016jx",
             (uintmax_t)name_hash(&tree->nodes, tree->epoch++, to->name));
    target.name = temporary;
    PASS_ON(copy(tree, from, target));

    int result = replace_with_copy(tree, to, temporary);

    if (result < 0)
        unlinkat(to->host_folder, temporary, 0);
    return result;
}

int shadow_link(struct file_tree *tree, const struct place *from, struct place *to)
{
    PASS_ON(shadow_begin_draft(tree, 0));
    PASS_ON(or_errno(linkat(from->shadow_folder, from->name, tree->setup.store, SHADOW_DRAFT, 0)));
    return shadow_put_draft(tree, to);
}

/* The names that the guest knows stay one file. Any that it has not seen keep the host's. */
static void link_other_names(struct file_tree *tree, const struct file_node *node,
                             const struct place *copied)
{
    for (const struct link *link = node->links; link; link = link->next) {
        char path[PATH_MAX];
        PLACE(other);

        if (link_path(link, path) == 0 && place_find(tree, path, &other) == 0 &&
            other.layer == LAYER_HOST && file_id_equal(other.file, node->file))
            shadow_link(tree, copied, &other);
    }
}

static int copy_folder_up(struct file_tree *tree, struct place *place)
{
    PLACE(inside);

    PASS_ON(shadows_check_room(tree, SHADOW_NAME_COST));
    PASS_ON(place_enter(tree, place->path, &inside));
    PASS_ON(shadow_make_folder(tree, &inside));
    PASS_ON(shadow_make_folder(tree, place));
    return place_look_again(tree, place);
}

int copy_up(struct file_tree *tree, struct place *place, bool keeps_content)
{
    struct file_id before = place->file;
    struct file_node *node = nodes_find(&tree->nodes, place->volume, before);
    bool has_other_names = place->status.stx_nlink > 1;

    if (place->layer == LAYER_SHADOW)
        return 0;
    if (S_ISDIR(place_type(place)))
        return copy_folder_up(tree, place);
    PASS_ON(copy_to_draft(tree, place, keeps_content));
    PASS_ON(shadow_put_draft(tree, place));
    PASS_ON(place_look_again(tree, place));
    if (node && has_other_names) {
        link_other_names(tree, node, place);
        PASS_ON(place_look_again(tree, place));
    }
    node_follow_copy(tree, before, place);
    return 0;
}
