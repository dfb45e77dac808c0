/* The changes that wait for the guest's init to take them. See vm-launcher/host_change.h. */
#pragma once

#include "vm-launcher/files/tree/tree.h"
#include "vm-launcher/host_change.h"

/* NULL without memory. */
struct change_queue *change_queue_new(void);
void change_queue_free(struct change_queue *queue);

/* Sets `name_len` itself. */
void change_add(struct file_tree *tree, struct host_change change, const char *name);
void change_drop_name(struct file_tree *tree, const struct file_node *folder, const char *name);
void change_drop_content(struct file_tree *tree, const struct file_node *node);
/* Some changes are unknown, so the guest must check all that it has cached. */
void change_expire_all(struct file_tree *tree);

bool changes_are_waiting(const struct file_tree *tree);
/* Returns the size of the whole changes that it has moved to `batch`. */
size_t changes_take(struct file_tree *tree, char batch[HOST_CHANGES_BATCH_SIZE]);
/* The guest has applied all that it took. */
void changes_confirm(struct file_tree *tree);

/* A ticket for all changes so far, and whether the guest has applied those. */
uint64_t changes_ticket(const struct file_tree *tree);
bool changes_are_applied(const struct file_tree *tree, uint64_t ticket);
