/* An image's files as a tree in memory, with their contents already in the output. Nothing is
 * unpacked on the host, so no path or link in a layer can lead anywhere but within this tree. */
#pragma once

#include <sys/stat.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/table.h"

enum {
    BLOCK_SIZE = 4096,
    TREE_DEPTH_MAX = 256,
};

struct inode {
    uint32_t mode;
    uint32_t user;
    uint32_t group;
    uint32_t links;
    int64_t modified;
    uint64_t size;
    uint32_t block;         /* where its content starts; or a device's number */
    struct span attributes; /* as erofs has them */
    struct span target;     /* of a symbolic link */
    /* A folder's. */
    struct inode *parent;
    struct table entries;
    unsigned depth;
    /* For writing it out. */
    uint64_t number;
    struct inode *next;
};

struct folder_entry {
    struct span name;
    struct inode *inode;
    unsigned layer; /* the latest that had it, or anything below it */
};

struct tree {
    struct arena arena;
    struct inode root;
    int output;
    uint64_t blocks; /* that are in use there */
    size_t entry_count;
    unsigned layer; /* the one being added, from 1 */
};

/* A path's last name, and the folder that holds it. */
struct place {
    struct inode *folder;
    struct span name; /* empty for the folder itself */
};

/* Follows links on the way, as if the tree were the root. With `makes_folders`, makes the missing.
 */
MUST_USE struct result tree_locate(struct tree *tree, struct span path, bool makes_folders,
                                   struct place *place, struct error *err);
/* NULL if there is nothing. */
struct inode *tree_get(struct place place);
/* Replaces what was there. */
MUST_USE struct result tree_put(struct tree *tree, struct place place, struct inode *inode,
                                struct error *err);
/* Removes what earlier layers have at the place, or for a folder itself within it. */
void tree_white_out(struct tree *tree, struct place place);

/* Gives the inode `size` bytes of the output. */
MUST_USE struct result tree_reserve(struct tree *tree, struct inode *inode, uint64_t size,
                                    struct error *err);
MUST_USE struct result tree_write(const struct tree *tree, const struct inode *inode,
                                  uint64_t offset, struct span bytes, struct error *err);

/* layer.c. A whole root has no whiteouts, and may have lost its owners. */
enum layer_kind {
    LAYER_OF_IMAGE,
    LAYER_WHOLE_ROOT,
    LAYER_WHOLE_ROOT_UNOWNED,
};

MUST_USE struct result layer_add(struct tree *tree, int tar, enum layer_kind kind,
                                 struct error *err);

/* erofs.c */
void erofs_add_attribute(struct tree *tree, struct inode *inode, const char *name,
                         struct span value);
MUST_USE struct result erofs_finish(struct tree *tree, struct error *err);
