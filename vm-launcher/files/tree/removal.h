/* Removes what the guest sees at a place. What the host must keep gets a whiteout instead. */
#pragma once

#include "vm-launcher/files/tree/place.h"

/* -ENOTEMPTY if the guest sees anything in the folder. */
int folder_check_empty(struct file_tree *tree, const struct place *place);

/* Neither touches nodes, nor looks at the place again. A folder must look empty. */
int place_remove(struct file_tree *tree, struct place *place);

/* What is about to lose a name, by a removal or a replacement that the guest has asked for. */
struct unlinking {
    uint64_t node; /* or 0 */
    struct file_id file;
    bool is_last_name;
};

/* The first keeps the guest's handles working. The second forgets a file that is gone. */
struct unlinking unlinking_begin(struct file_tree *tree, struct place *place);
void unlinking_end(struct file_tree *tree, const struct unlinking *unlinking);
