/* An image's files as a tree in memory, with their contents already in the output. Nothing is
 * unpacked on the host, so no path or link in a layer can lead anywhere but within this tree. */
#pragma once

#include <stdio.h>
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
    /* Only for a folder. */
    struct inode *parent;
    struct table entries;
    unsigned depth;
    /* Set when the tree is written. */
    uint64_t number;
    struct inode *next;
};

struct folder_entry {
    struct span name;
    struct inode *inode;
    unsigned layer; /* the latest layer that had this entry, or anything below it */
};

struct tree {
    struct arena arena;
    struct inode root;
    int output;
    uint64_t blocks; /* how many blocks of the output are in use */
    size_t entry_count;
    unsigned layer; /* the one being added, from 1 */
};

/* A path's last name, and the folder that holds it. */
struct tree_place {
    struct inode *folder;
    struct span name; /* empty for the folder itself */
};

enum missing_folders {
    MISSING_FOLDERS_KEEP, /* the tree is not changed */
    MISSING_FOLDERS_MAKE,
};

/* Follows links in the path, with the tree as the root. */
MUST_USE struct result tree_locate(struct tree *tree, struct span path,
                                   enum missing_folders missing, struct tree_place *place,
                                   struct error *err);
/* Returns NULL if nothing has that name. */
struct inode *tree_get(struct tree_place place);
/* Replaces what was there. */
MUST_USE struct result tree_put(struct tree *tree, struct tree_place place, struct inode *inode,
                                struct error *err);
/* Removes what earlier layers put at the place. If the place is a folder itself, removes what they
 * put in it. */
void tree_white_out(struct tree *tree, struct tree_place place);

/* Reserves `size` bytes of the output for the inode's content. */
MUST_USE struct result tree_reserve(struct tree *tree, struct inode *inode, uint64_t size,
                                    struct error *err);
MUST_USE struct result tree_write(const struct tree *tree, const struct inode *inode,
                                  uint64_t offset, struct span bytes, struct error *err);
/* Reserves and writes a symbolic link's target. */
MUST_USE struct result tree_write_link(struct tree *tree, struct inode *inode, struct span target,
                                       struct error *err);
/* Drops all of the output from that block on. */
MUST_USE struct result tree_cut_output(struct tree *tree, uint64_t block, struct error *err);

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

/* erofs_reader.c: the tree's output holds a copy of an image. Reads that image's files into `root`,
 * and cuts the output after their contents. */
MUST_USE struct result erofs_read(struct tree *tree, struct inode *root, struct error *err);

/* changes.c */
struct change_source {
    FILE *list;            /* see vm-launcher/change_list.h */
    int disk;              /* the guest's */
    struct span authority; /* the certificate of the setup's CA, in PEM */
};

/* The tree's output holds a copy of an image. Makes the tree that image with the changes. */
MUST_USE struct result changes_add(struct tree *tree, struct change_source source,
                                   struct error *err);
