/* Renames. Where the two names are treated alike, that is one step. Otherwise what the guest sees
 * is copied and then removed, file by file, so that each thing gets the treatment of its new name,
 * and what is covered stays where it is. */
#pragma once

#include "vm-launcher/files/tree/place.h"

/* The guest sees something at `from`, and something else or nothing at `to`. Nodes follow their
 * files, but keep their names. After a failure, a folder may be partly moved. */
int place_move(struct file_tree *tree, struct place *from, struct place *to);
/* -EINVAL unless it can be done in one step. */
int places_exchange(struct file_tree *tree, struct place *one, struct place *other);
