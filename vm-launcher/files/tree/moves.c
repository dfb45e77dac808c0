#include "vm-launcher/files/tree/moves.h"

#include <stdio.h>

#include "base/texts.h"
#include "vm-launcher/files/tree/change_queue.h"
#include "vm-launcher/files/tree/copies.h"
#include "vm-launcher/files/tree/creation.h"
#include "vm-launcher/files/tree/known.h"
#include "vm-launcher/files/tree/marks.h"
#include "vm-launcher/files/tree/recorder.h"
#include "vm-launcher/files/tree/removal.h"
#include "vm-launcher/files/tree/shadows.h"

/* For a folder that has to be moved file by file. */
#define NOT_IN_ONE_STEP 1

/* Another sandbox could swap the file for a folder or a link, between the look and the rename. That
 * must gain it nothing. Within git's folder it cannot make such things. */
static bool is_safe_from_swap(struct file_tree *tree, const struct place *from,
                              const struct place *to)
{
    struct treatment as_folder = place_treatment_as(tree, to, S_IFDIR);

    return from->treatment.is_in_git_folder || (!as_folder.is_landmark && !as_folder.is_shadowed);
}

/* Under an exposed name the host's file would escape the search for keys. A copy is searched. */
static bool can_be_renamed_on_host(struct file_tree *tree, const struct place *from,
                                   const struct place *to)
{
    return !from->treatment.stays_on_host &&
           from->treatment.is_exposed >= to->treatment.is_exposed &&
           is_safe_from_swap(tree, from, to);
}

static int rename_on_host(struct file_tree *tree, struct place *from, const struct place *to)
{
    PASS_ON(carry_approval(tree, from, to));
    PASS_ON(or_errno(renameat(from->host_folder, from->name, to->host_folder, to->name)));

    struct mark *mark = mark_find(tree, from->file);

    if (mark)
        mark->is_guests_draft = to->treatment.is_draft;
    return 0;
}

/* `from` is a shadow. Where the host has something beneath it, that stays out of sight. */
static int rename_shadow(struct file_tree *tree, struct place *from, struct place *to)
{
    PASS_ON(shadow_put(tree, to, from->shadow_folder, from->name));
    return from->host.stx_mode
               ? or_errno(mknodat(from->shadow_folder, from->name, WHITEOUT_MODE, 0))
               : 0;
}

static int move_by_copy(struct file_tree *tree, struct place *from, struct place *to,
                        bool to_shadow)
{
    struct file_id before = from->file;

    PASS_ON(to_shadow ? copy_to_shadow(tree, from, to) : copy_to_host(tree, from, to));
    PASS_ON(place_look_again(tree, to));
    node_follow_copy(tree, before, to);

    struct unlinking unlinking = unlinking_begin(tree, from);

    PASS_ON(place_remove(tree, from));
    unlinking_end(tree, &unlinking);
    return 0;
}

static int move_file(struct file_tree *tree, struct place *from, struct place *to)
{
    mode_t type = place_type(from);
    bool from_shadow = place_is_shadowed(tree, from, type);
    bool to_shadow = place_is_shadowed(tree, to, type);

    if (from_shadow && to_shadow) {
        PASS_ON(copy_up(tree, from, true));
        PASS_ON(place_find(tree, to->path, to));
        return rename_shadow(tree, from, to);
    }
    if (!from_shadow && !to_shadow && can_be_renamed_on_host(tree, from, to))
        return rename_on_host(tree, from, to);
    return move_by_copy(tree, from, to, to_shadow);
}

static bool is_plain_host_folder(struct file_tree *tree, const struct place *place)
{
    return !place_is_shadowed(tree, place, S_IFDIR);
}

/* The guest sees nothing at `to`. */
static int move_folder_in_one_step(struct file_tree *tree, struct place *from, struct place *to)
{
    if (from->layer == LAYER_SHADOW && !S_ISDIR(from->host.stx_mode) &&
        !S_ISDIR(to->host.stx_mode) && place_is_shadowed(tree, to, S_IFDIR))
        return rename_shadow(tree, from, to);
    if (!is_plain_host_folder(tree, from) || !is_plain_host_folder(tree, to) ||
        !places_are_treated_alike(tree, from, to))
        return NOT_IN_ONE_STEP;
    if (from->shadow.stx_mode)
        PASS_ON(shadow_make_folder(tree, to));
    PASS_ON(or_errno(renameat(from->host_folder, from->name, to->host_folder, to->name)));
    return from->shadow.stx_mode ? shadow_move_folder(tree, from, to) : 0;
}

struct tree_move {
    struct file_tree *tree;
    struct arena arena;
    const char *from; /* these two are the paths of the top folder */
    const char *to;
    const char **folders; /* that were made so far, each from a slash on */
    size_t folder_count;
};

static int find_pair(struct tree_move *move, const char *below, struct place *from,
                     struct place *to)
{
    char path[2 * PATH_MAX];

    snprintf(path, sizeof path, "%s%s", move->from, below);
    PASS_ON(place_find(move->tree, path, from));
    snprintf(path, sizeof path, "%s%s", move->to, below);
    return place_find(move->tree, path, to);
}

static int begin_folder(struct tree_move *move, const struct place *from, struct place *to)
{
    int no_descriptor;

    PASS_ON(place_create(move->tree, to, &(struct new_file){.mode = from->status.stx_mode},
                         &no_descriptor));
    /* It may have inherited a set-group-ID bit, or lack one. */
    if (to->status.stx_mode != from->status.stx_mode)
        PASS_ON(folder_set_mode(move->tree, to, from->status.stx_mode));
    texts_add(&move->arena, &move->folders,
              arena_printf(&move->arena, "%s", from->path + strlen(move->from)));
    move->folder_count++;
    return move->arena.failed ? -ENOMEM : 0;
}

static int move_child(struct tree_move *move, const char *below)
{
    PLACE(from);
    PLACE(to);

    PASS_ON(find_pair(move, below, &from, &to));
    if (from.layer == LAYER_NONE || from.is_blocked)
        return 0;

    int result = S_ISDIR(place_type(&from)) ? move_folder_in_one_step(move->tree, &from, &to)
                                            : move_file(move->tree, &from, &to);

    if (result == NOT_IN_ONE_STEP)
        return begin_folder(move, &from, &to);
    /* It has turned out to be a key. */
    if (result == -ESTALE && from.layer == LAYER_NONE)
        return 0;
    PASS_ON(result);
    PASS_ON(place_look_again(move->tree, &to));
    if (to.layer == LAYER_HOST)
        record_place(move->tree, REPORT_RENAME, &to, from.path);
    return 0;
}

struct name_list {
    struct arena arena;
    const char *folder;
    const char **paths;
    struct table seen; /* both layers may have a name */
};

static void name_list_free(struct name_list *list)
{
    arena_free(&list->arena);
    table_forget(&list->seen);
}

static int add_to_list(const char *name, void *context)
{
    struct name_list *list = context;

    if (table_get(&list->seen, span_of(name)))
        return 0;
    if (result_failed(table_put(&list->seen, span_of(name), list)))
        return -ENOMEM;
    texts_add(&list->arena, &list->paths, arena_printf(&list->arena, "%s/%s", list->folder, name));
    return list->arena.failed ? -ENOMEM : 0;
}

static int move_children(struct tree_move *move, const char *folder)
{
    CLEANUP(name_list_free) struct name_list list = {.folder = folder};
    PLACE(inside);

    PASS_ON(
        place_enter(move->tree, arena_printf(&list.arena, "%s%s", move->from, folder), &inside));
    PASS_ON(place_each_name(&inside, add_to_list, &list));
    place_close(&inside);
    TEXTS_FOREACH (path, list.paths)
        PASS_ON(move_child(move, path));
    return 0;
}

static int finish_folder(struct tree_move *move, const char *folder)
{
    PLACE(from);
    PLACE(to);

    PASS_ON(find_pair(move, folder, &from, &to));
    if (!S_ISDIR(place_type(&from)))
        return -ESTALE;
    node_follow_copy(move->tree, from.file, &to);
    return place_remove(move->tree, &from);
}

static void tree_move_free(struct tree_move *move)
{
    arena_free(&move->arena);
}

/* The folders are made from the top down, and the old ones are removed from the bottom up. */
static int move_tree(struct file_tree *tree, const struct place *from, struct place *to)
{
    CLEANUP(tree_move_free)
    struct tree_move move = {.tree = tree, .from = from->path, .to = to->path};

    PASS_ON(begin_folder(&move, from, to));
    for (size_t i = 0; i < move.folder_count; i++)
        PASS_ON(move_children(&move, move.folders[i]));
    for (size_t i = move.folder_count; i-- > 0;)
        PASS_ON(finish_folder(&move, move.folders[i]));
    return 0;
}

static int move_folder(struct file_tree *tree, struct place *from, struct place *to)
{
    if (from->is_blocked)
        return -EACCES;
    if (to->layer != LAYER_NONE) {
        PASS_ON(folder_check_empty(tree, to));
        PASS_ON(place_remove(tree, to));
        PASS_ON(place_find(tree, to->path, to));
    }

    int result = move_folder_in_one_step(tree, from, to);

    if (result == NOT_IN_ONE_STEP && (result = move_tree(tree, from, to)) < 0)
        change_expire_all(tree); /* some of it may have moved */
    return result;
}

static bool lies_below(const struct place *place, const struct place *folder)
{
    size_t len = strlen(folder->path);

    return strncmp(place->path, folder->path, len) == 0 && place->path[len] == '/';
}

static int check_pair(const struct file_tree *tree, const struct place *from,
                      const struct place *to)
{
    PASS_ON(place_check_changeable(tree, from));
    PASS_ON(place_check_changeable(tree, to));
    if (from->volume != to->volume)
        return -EXDEV;
    return lies_below(to, from) ? -EINVAL : lies_below(from, to) ? -ENOTEMPTY : 0;
}

int place_move(struct file_tree *tree, struct place *from, struct place *to)
{
    bool is_folder = S_ISDIR(place_type(from));

    PASS_ON(check_pair(tree, from, to));
    if (to->layer != LAYER_NONE && is_folder != S_ISDIR(place_type(to)))
        return is_folder ? -ENOTDIR : -EISDIR;
    tree->epoch++;
    return is_folder ? move_folder(tree, from, to) : move_file(tree, from, to);
}

static bool can_take_place_on_host(struct file_tree *tree, const struct place *from,
                                   const struct place *to)
{
    return !from->shadow.stx_mode && !from->treatment.content && !from->treatment.is_landmark &&
           !place_is_shadowed(tree, from, place_type(from)) &&
           !place_is_shadowed(tree, to, place_type(from)) &&
           places_are_treated_alike(tree, from, to);
}

static bool can_be_exchanged_as_shadow(struct file_tree *tree, const struct place *place,
                                       const struct place *other)
{
    bool merges =
        S_ISDIR(place->host.stx_mode) && (S_ISDIR(place_type(place)) || S_ISDIR(place_type(other)));

    return !merges && place_is_shadowed(tree, place, place_type(place));
}

int places_exchange(struct file_tree *tree, struct place *one, struct place *other)
{
    PASS_ON(check_pair(tree, one, other));
    tree->epoch++;
    if (can_take_place_on_host(tree, one, other) && can_take_place_on_host(tree, other, one))
        return or_errno(renameat2(one->host_folder, one->name, other->host_folder, other->name,
                                  RENAME_EXCHANGE));
    if (!can_be_exchanged_as_shadow(tree, one, other) ||
        !can_be_exchanged_as_shadow(tree, other, one))
        return -EINVAL;
    PASS_ON(copy_up(tree, one, true));
    PASS_ON(place_find(tree, other->path, other));
    PASS_ON(copy_up(tree, other, true));
    return or_errno(renameat2(one->shadow_folder, one->name, other->shadow_folder, other->name,
                              RENAME_EXCHANGE));
}
