/* Marks make a treatment follow the host's file, through hard links, renames on the host, and the
 * other spellings that some file systems accept for a name. */
#pragma once

#include "vm-launcher/files/tree/place.h"

struct mark {
    /* These hold under any name. */
    bool is_hidden;
    bool is_shadowed;
    bool is_secret_source;
    enum content_kind content;

    /* It has the name of an editor's draft, but the guest made it. */
    bool is_guests_draft;
    /* Of a shadow: the guest made this folder where the host had none. */
    bool is_guests_folder;

    /* The last verdict on the file's bytes; see contents.h. */
    bool has_verdict;
    enum origin_view view;
    struct sha256 hash;
    struct sha256 redacted_copy;
    uint32_t stamp;
    uint64_t path_hash;
};

static inline bool mark_is_cover(const struct mark *mark)
{
    return mark->is_hidden || mark->is_shadowed || mark->view != VIEW_AS_IS;
}

/* Each returns NULL if there is none; the second only without memory. */
struct mark *mark_find(const struct file_tree *tree, struct file_id file);
struct mark *mark_ensure(struct file_tree *tree, struct file_id file);
void mark_remove(struct file_tree *tree, struct file_id file);

/* Marks the host's file if its place covers it, and covers the place if its file is marked. */
int marks_follow(struct file_tree *tree, struct place *place);
/* From now on the file is searched as it is at this place, whatever it is called. */
void mark_content(struct mark *mark, const struct treatment *treatment);

/* Adds rules that were found while the guest runs, and keeps them for `apply`. */
int rules_extend(struct file_tree *tree, const struct cover_rules *found);
