/* Makes new files, folders and links, on the host or among the shadows. */
#pragma once

#include "vm-launcher/files/tree/place.h"

struct new_file {
    mode_t mode;        /* with the type */
    const char *target; /* of a symbolic link */
};

/* Fails unless the guest may add, remove or replace a name here. */
int place_check_changeable(const struct file_tree *tree, const struct place *place);
/* Others on the host could act as the user through a program with a set-ID bit. */
int check_mode(mode_t mode);

/* Makes the file in `folder`. For a regular file it returns a descriptor, open for reading and
 * writing; else 0. */
int make_at(int folder, const char *name, const struct new_file *file);

/* Gives the mode to the folder's shadow, and to the host's folder if that is shared. */
int folder_set_mode(struct file_tree *tree, struct place *place, mode_t mode);

/* The guest must see nothing at the place, which is looked at again afterwards. `fd` gets the
 * descriptor of a regular file. */
int place_create(struct file_tree *tree, struct place *place, const struct new_file *file, int *fd);
/* Gives the file at `from` the further name `to`. Both are looked at again. */
int place_link(struct file_tree *tree, struct place *from, struct place *to);

/* Call it before the file at `from`, which is the host's, gets the name `to` on the host. The guest
 * could read it before, so it still can. */
int carry_approval(struct file_tree *tree, struct place *from, const struct place *to);
