/* Writes the guest's shadows, as shadows/format.h describes them, and keeps them within `disk`. */
#pragma once

#include "vm-launcher/files/tree/place.h"

/* A new shadow is made under this name in the store, and then put in its place. */
#define SHADOW_DRAFT "draft"

enum {
    SHADOW_NAME_COST = 512 /* what each name counts for, besides its file's blocks */
};

/* How many more bytes the shadows may take. */
uint64_t shadows_room(const struct file_tree *tree);
bool shadows_are_over_limit(const struct file_tree *tree);
/* -ENOSPC if there is no room for `size` more bytes. The user is told once. */
int shadows_check_room(struct file_tree *tree, uint64_t size);

static inline int64_t blocks_size(const struct statx *status)
{
    return (int64_t)status->stx_blocks * 512;
}

/* Makes the shadow of the place's folder, if that is missing. */
int shadow_make_folder(struct file_tree *tree, struct place *place);
/* Notes what the host has here, unless the guest has taken the place over before. */
int shadow_note_origin(struct file_tree *tree, const struct place *place);
/* Takes the shadows and their origins after a folder that has been renamed on the host. */
int shadow_move_folder(struct file_tree *tree, const struct place *from, const struct place *to);

/* Moves `name` in `folder`, which is among the shadows or a draft, to the place, over a file, a
 * whiteout or nothing. What the host has there is no longer seen. */
int shadow_put(struct file_tree *tree, struct place *place, int folder, const char *name);
/* Clears the way for a draft, if there is room for one of `size` bytes. */
int shadow_begin_draft(struct file_tree *tree, uint64_t size);
int shadow_put_draft(struct file_tree *tree, struct place *place);

/* Removes the place's shadow, if it has one. A folder may hold only whiteouts. */
int shadow_remove(struct file_tree *tree, const struct place *place);
/* Puts a whiteout over the place. */
int shadow_white_out(struct file_tree *tree, struct place *place);
