/* Guards the host's files that may hold keys. The inspector judges their bytes, and the guest gets
 * only bytes that were judged or that it wrote itself. So a key that the host adds later does not
 * reach it, not even through a descriptor that it has open. */
#pragma once

#include "vm-launcher/files/tree/place.h"

/* Sets the view of a guarded place. For a redacted file, the copy is up to date afterwards. */
int contents_judge(struct file_tree *tree, struct place *place);

/* A result besides 0 and the errors. */
#define NEEDS_NO_GUARD 1

/* Reads a guarded file whole. Fails with -ESTALE if the guest may no longer see it as it is. Gives
 * NEEDS_NO_GUARD for one that is too large to be a key. `place` is NULL if the file has no name. */
int contents_read(struct file_tree *tree, struct place *place, int fd, struct buffer *out);
/* The guest may see the file while it holds just these bytes, which the guest has chosen. */
int contents_approve(struct file_tree *tree, struct file_id file, struct span bytes);

/* Private keys go by any name, so call this with each file that is opened. One that starts like a
 * key is put under guard, and the place is looked at again. -ESTALE if it turns out hidden. */
int contents_sniff(struct file_tree *tree, struct place *place, int fd);
/* The same while a place is looked at, so that a key is never listed or removed. Reading costs too
 * much for every file, so this takes those without an extension or with a private mode. */
int contents_sniff_if_likely(struct file_tree *tree, struct place *place);
