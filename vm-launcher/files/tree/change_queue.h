/* The changes that wait for the guest's init to take them. See vm-launcher/host_change.h. */
#pragma once

#include "vm-launcher/files/tree/tree.h"
#include "vm-launcher/host_change.h"

/* NULL without memory. */
struct change_queue *change_queue_new(void);
void change_queue_free(struct change_queue *queue);

/* Sets `name_len` itself. */
void change_add(struct tree *tree, struct host_change change, const char *name);
void change_drop_name(struct tree *tree, const struct node *folder, const char *name);
void change_drop_content(struct tree *tree, const struct node *node);
/* Some changes are unknown, so the guest must check all that it has cached. */
void change_expire_all(struct tree *tree);

bool changes_are_waiting(const struct tree *tree);
/* Returns the size of the whole changes that it has moved to `batch`. */
size_t changes_take(struct tree *tree, char batch[HOST_CHANGES_BATCH_SIZE]);
/* The guest has applied all that it took. */
void changes_confirm(struct tree *tree);

/* A ticket for all changes so far, and whether the guest has applied those. */
uint64_t changes_ticket(const struct tree *tree);
bool changes_are_applied(const struct tree *tree, uint64_t ticket);
