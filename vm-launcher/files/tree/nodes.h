/* The files and folders that the guest knows, and the names by which it knows them. A node holds no
 * descriptor, so their number does not depend on `ulimit -n`. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/span.h"

enum {
    NODES_MAX = 4 << 20 /* and as many names */
};

/* Tells a file from every other, and from a later one that gets its inode. */
struct file_id {
    uint64_t inode;
    uint32_t device;
    uint32_t birth;
};

struct bucket_item {
    struct bucket_item *next;
};

struct file_node {
    struct bucket_item chain; /* first, so that a chain leads to its node */
    uint64_t id;
    uint64_t lookups; /* as FUSE counts them */
    struct file_id file;
    uint64_t shown_inode;
    struct link *links;             /* a folder has at most one; none if all are gone */
    struct open_file *open;         /* or NULL */
    struct file_node *next_watcher; /* of the same folder, in another volume */
    uint32_t child_count;           /* of the links in this folder */
    int watch;                      /* inotify's, or 0 */
    uint32_t stamp;                 /* of the content that the guest may have cached */
    uint16_t type;                  /* S_IFMT */
    uint8_t volume;
    bool is_indexed : 1;    /* nodes_find() finds it */
    bool is_watched : 1;    /* every change in this folder is noticed */
    bool is_kept : 1;       /* while it has a name, even if the guest forgets it */
    bool is_guests_own : 1; /* the guest made it in this run */
    bool was_read : 1;      /* and that is recorded */
};

struct link {
    struct bucket_item chain;
    struct file_node *folder;
    struct file_node *node;
    struct link *next; /* of the same node */
    char name[];
};

struct buckets {
    struct bucket_item **heads;
    size_t size;
    size_t count;
};

struct nodes {
    struct file_node *root; /* the folder of all volumes */
    union node_slot *slots;
    size_t slot_count;
    size_t slot_capacity;
    size_t first_free_slot; /* plus one, or 0 */
    uint32_t generation;
    uint64_t seed;
    struct buckets by_file;
    struct buckets by_name;
    /* Called just before a node is freed. */
    void (*on_free)(struct file_node *node, void *context);
    void *context;
};

static inline bool file_id_equal(struct file_id a, struct file_id b)
{
    return a.inode == b.inode && a.device == b.device && a.birth == b.birth;
}

/* `nodes` must be zeroed, apart from its hook. False without memory. */
bool nodes_open(struct nodes *nodes);
void nodes_close(struct nodes *nodes);

/* These give NULL if there is none. */
struct file_node *nodes_get(const struct nodes *nodes, uint64_t id);
struct file_node *nodes_in_slot(const struct nodes *nodes, size_t slot);
struct file_node *nodes_find(const struct nodes *nodes, size_t volume, struct file_id file);
struct link *links_find(const struct nodes *nodes, const struct file_node *folder,
                        const char *name);

/* NULL at the limit, or without memory. */
struct file_node *node_new(struct nodes *nodes, size_t volume, struct file_id file, mode_t type);
/* The node now stands for another file, such as its copy. */
void node_set_file(struct nodes *nodes, struct file_node *node, struct file_id file);
/* The node's file is gone, so nodes_find() must not find it. */
void node_unindex(struct nodes *nodes, struct file_node *node);
/* Frees the node, and the folders above it, unless something still refers to them. */
void node_free_if_unused(struct nodes *nodes, struct file_node *node);

/* The name must have no link yet. False at the limit, or without memory. */
bool link_add(struct nodes *nodes, struct file_node *folder, const char *name,
              struct file_node *node);
/* May free the link's node and its folder. */
void link_remove(struct nodes *nodes, struct link *link);

/* Whether `folder` is `node` or lies below it. */
bool node_contains(const struct file_node *node, const struct file_node *folder);
/* Writes "N/PATH". Returns 0, -ESTALE if a folder on the way has no name, or -ENAMETOOLONG. */
int link_path(const struct link *link, char path[PATH_MAX]);

/* Cannot be predicted by the guest. */
uint64_t name_hash(const struct nodes *nodes, uint64_t folder, const char *name);
