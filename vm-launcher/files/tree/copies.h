/* Copies what the guest sees from one layer to the other. A copy never holds more than the guest
 * could have read. */
#pragma once

#include "vm-launcher/files/tree/place.h"

/* Adds a small regular file, as the guest sees it. -EFBIG above INSPECTED_SIZE_MAX. */
int read_visible(struct file_tree *tree, struct place *place, int fd, struct buffer *out);

/* Gives the guest its own copy of what it sees here, unless it has one. Its node follows, and the
 * place is looked at again. For a folder, this copies nothing in it. */
int copy_up(struct file_tree *tree, struct place *place, bool keeps_content);

/* Returns a descriptor of a copy that has no name, and counts among the shadows. */
int copy_without_name(struct file_tree *tree, int fd, bool is_guarded);

/* Each copies anything but a folder, over what is at `to`. Neither place is looked at again. */
int copy_to_shadow(struct file_tree *tree, struct place *from, struct place *to);
int copy_to_host(struct file_tree *tree, struct place *from, struct place *to);

/* Makes `to` another name of the shadow at `from`. */
int shadow_link(struct file_tree *tree, const struct place *from, struct place *to);
