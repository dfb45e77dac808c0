/* Watches each of the host's folders that the guest knows, and turns what the host does there into
 * changes for the guest. The guest may cache for long what lies in a watched folder. */
#pragma once

#include "vm-launcher/files/tree/place.h"

/* NULL without memory. */
struct watches *watches_new(void);
void watches_free(struct watches *watches);
/* Readable when there is something for watches_read(). It is -1 if the host gives no more. */
int watches_descriptor(const struct file_tree *tree);

/* Sets `is_watched`, unless that fails. */
void watch_add(struct file_tree *tree, struct file_node *folder, const struct place *place);
void watch_remove(struct file_tree *tree, struct file_node *folder);

/* What one request has changed. The guest knows of that already. IDs that do not apply are 0. */
struct own_change {
    uint64_t node;
    bool is_only_closed; /* any other event on the node is the host's */
    struct {
        uint64_t folder;
        const char *name;
    } names[2];
};

/* `own` may be NULL. Otherwise the events before the request must have been read. */
void watches_read(struct file_tree *tree, const struct own_change *own);
