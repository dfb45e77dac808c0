/* Keeps the guest's nodes in step with the places that they stand for. */
#pragma once

#include "vm-launcher/files/tree/place.h"

/* Gives the node of what the guest sees at a place in `folder`, and makes it if it is new. The
 * caller must count a lookup, or call node_free_if_unused(). */
int node_learn(struct file_tree *tree, struct file_node *folder, const struct place *place,
               struct file_node **node);

/* Finds the node's file by one of its names. -ESTALE if none leads to it any more. */
int node_locate(struct file_tree *tree, struct file_node *node, struct place *place);

/* The guest has caused the file `before` to be replaced by what is at `place` now. Its node, if
 * there is one, stands for the new file from now on. */
void node_follow_copy(struct file_tree *tree, struct file_id before, const struct place *place);

/* The inode number that the guest sees for a file that has no node yet. */
uint64_t inode_to_show(const struct file_tree *tree, size_t volume, struct file_id file);

/* The node no longer stands for the file whose inode number it shows. It keeps that number, which
 * no other node gets until it is returned. */
void node_keep_inode(struct file_tree *tree, struct file_node *node);
void node_return_inode(struct file_tree *tree, const struct file_node *node);

/* The host has changed the settings or hooks of the repository that holds `folder`. */
void repository_study_again(struct file_tree *tree, struct file_node *folder);
