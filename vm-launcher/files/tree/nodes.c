#include "vm-launcher/files/tree/nodes.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/stat.h>

enum {
    FIRST_CAPACITY = 64,
    SLOT_BITS = 32, /* of an ID; the rest is a generation, so that an old ID finds nothing */
};

/* A node's address is even, so an odd number can lead to the next free slot. */
union node_slot {
    struct file_node *node;
    uintptr_t free_link;
};

typedef uint64_t chain_hash(const struct nodes *nodes, const struct bucket_item *item);

static uint64_t mix(uint64_t number)
{
    number = (number ^ number >> 32) * 0x9e3779b97f4a7c15;
    return number ^ number >> 29;
}

uint64_t name_hash(const struct nodes *nodes, uint64_t folder, const char *name)
{
    uint64_t hash = mix(nodes->seed ^ folder);

    for (; *name; name++)
        hash = mix(hash ^ (uint8_t)*name);
    return mix(hash + nodes->seed);
}

static uint64_t file_hash(const struct nodes *nodes, struct file_id file)
{
    return mix(mix(nodes->seed ^ file.inode) ^ file.device);
}

static uint64_t hash_of_node(const struct nodes *nodes, const struct bucket_item *item)
{
    return file_hash(nodes, ((const struct file_node *)item)->file);
}

static uint64_t hash_of_link(const struct nodes *nodes, const struct bucket_item *item)
{
    const struct link *link = (const struct link *)item;

    return name_hash(nodes, link->folder->id, link->name);
}

static struct bucket_item **bucket(const struct buckets *buckets, uint64_t hash)
{
    return &buckets->heads[hash & (buckets->size - 1)];
}

static void push(struct bucket_item **head, struct bucket_item *item)
{
    item->next = *head;
    *head = item;
}

/* Without memory the chains just get longer. */
static void grow(const struct nodes *nodes, struct buckets *buckets, chain_hash *hash)
{
    struct buckets larger = {.size = buckets->size ? 2 * buckets->size : FIRST_CAPACITY,
                             .count = buckets->count};

    if (!(larger.heads = calloc(larger.size, sizeof(struct bucket_item *))))
        return;
    for (size_t i = 0; i < buckets->size; i++)
        for (struct bucket_item *item = buckets->heads[i], *next; item; item = next) {
            next = item->next;
            push(bucket(&larger, hash(nodes, item)), item);
        }
    free(buckets->heads);
    *buckets = larger;
}

static void buckets_add(const struct nodes *nodes, struct buckets *buckets, chain_hash *hash,
                        struct bucket_item *item)
{
    if (++buckets->count > buckets->size)
        grow(nodes, buckets, hash);
    push(bucket(buckets, hash(nodes, item)), item);
}

static void buckets_remove(const struct nodes *nodes, struct buckets *buckets, chain_hash *hash,
                           const struct bucket_item *item)
{
    struct bucket_item **at = bucket(buckets, hash(nodes, item));

    while (*at != item)
        at = &(*at)->next;
    *at = item->next;
    buckets->count--;
}

struct file_node *nodes_in_slot(const struct nodes *nodes, size_t slot)
{
    return slot < nodes->slot_count && !(nodes->slots[slot].free_link & 1) ? nodes->slots[slot].node
                                                                           : NULL;
}

static size_t slot_of(uint64_t id)
{
    return (uint32_t)(id - 1);
}

struct file_node *nodes_get(const struct nodes *nodes, uint64_t id)
{
    struct file_node *node = nodes_in_slot(nodes, slot_of(id));

    return node && node->id == id ? node : NULL;
}

struct file_node *nodes_find(const struct nodes *nodes, size_t volume, struct file_id file)
{
    for (struct bucket_item *item = *bucket(&nodes->by_file, file_hash(nodes, file)); item;
         item = item->next) {
        struct file_node *node = (struct file_node *)item;

        if (node->volume == volume && file_id_equal(node->file, file))
            return node;
    }
    return NULL;
}

struct link *links_find(const struct nodes *nodes, const struct file_node *folder, const char *name)
{
    for (struct bucket_item *item = *bucket(&nodes->by_name, name_hash(nodes, folder->id, name));
         item; item = item->next) {
        struct link *link = (struct link *)item;

        if (link->folder == folder && strcmp(link->name, name) == 0)
            return link;
    }
    return NULL;
}

static bool take_slot(struct nodes *nodes, size_t *slot)
{
    if (nodes->first_free_slot) {
        *slot = nodes->first_free_slot - 1;
        nodes->first_free_slot = nodes->slots[*slot].free_link >> 1;
        return true;
    }
    if (nodes->slot_count == nodes->slot_capacity) {
        size_t capacity = nodes->slot_capacity ? 2 * nodes->slot_capacity : FIRST_CAPACITY;
        union node_slot *slots =
            capacity <= NODES_MAX ? reallocarray(nodes->slots, capacity, sizeof *slots) : NULL;

        if (!slots)
            return false;
        nodes->slots = slots;
        nodes->slot_capacity = capacity;
    }
    *slot = nodes->slot_count++;
    return true;
}

struct file_node *node_new(struct nodes *nodes, size_t volume, struct file_id file, mode_t type)
{
    struct file_node *node = malloc(sizeof *node);
    size_t slot;

    if (!node || !take_slot(nodes, &slot)) {
        free(node);
        return NULL;
    }
    *node = (struct file_node){.id = (uint64_t)nodes->generation++ << SLOT_BITS | (slot + 1),
                               .type = type & S_IFMT,
                               .volume = (uint8_t)volume};
    nodes->slots[slot].node = node;
    node_set_file(nodes, node, file);
    return node;
}

void node_unindex(struct nodes *nodes, struct file_node *node)
{
    if (node->is_indexed)
        buckets_remove(nodes, &nodes->by_file, hash_of_node, &node->chain);
    node->is_indexed = false;
}

void node_set_file(struct nodes *nodes, struct file_node *node, struct file_id file)
{
    node_unindex(nodes, node);
    node->file = file;
    node->is_indexed = true;
    buckets_add(nodes, &nodes->by_file, hash_of_node, &node->chain);
}

bool link_add(struct nodes *nodes, struct file_node *folder, const char *name,
              struct file_node *node)
{
    size_t size = strlen(name) + 1;
    struct link *link = nodes->by_name.count < NODES_MAX ? malloc(sizeof *link + size) : NULL;

    if (!link)
        return false;
    *link = (struct link){.folder = folder, .node = node, .next = node->links};
    memcpy(link->name, name, size);
    node->links = link;
    folder->child_count++;
    buckets_add(nodes, &nodes->by_name, hash_of_link, &link->chain);
    return true;
}

/* Returns the folder that it was in. */
static struct file_node *detach(struct nodes *nodes, struct link *link)
{
    struct file_node *folder = link->folder;
    struct link **at = &link->node->links;

    while (*at != link)
        at = &(*at)->next;
    *at = link->next;
    buckets_remove(nodes, &nodes->by_name, hash_of_link, &link->chain);
    folder->child_count--;
    free(link);
    return folder;
}

static bool is_unused(const struct nodes *nodes, const struct file_node *node)
{
    return node != nodes->root && !node->lookups && !node->child_count && !node->open &&
           !(node->is_kept && node->links);
}

static void free_node(struct nodes *nodes, struct file_node *node)
{
    nodes->on_free(node, nodes->context);
    node_unindex(nodes, node);
    nodes->slots[slot_of(node->id)].free_link = nodes->first_free_slot << 1 | 1;
    nodes->first_free_slot = slot_of(node->id) + 1;
    free(node);
}

static void free_unused_folders(struct nodes *nodes, struct file_node *folder)
{
    while (folder && is_unused(nodes, folder)) {
        struct file_node *above = folder->links ? detach(nodes, folder->links) : NULL;

        free_node(nodes, folder);
        folder = above;
    }
}

void node_free_if_unused(struct nodes *nodes, struct file_node *node)
{
    if (!is_unused(nodes, node))
        return;
    while (node->links)
        free_unused_folders(nodes, detach(nodes, node->links));
    free_node(nodes, node);
}

void link_remove(struct nodes *nodes, struct link *link)
{
    struct file_node *node = link->node;

    free_unused_folders(nodes, detach(nodes, link));
    node_free_if_unused(nodes, node);
}

bool node_contains(const struct file_node *node, const struct file_node *folder)
{
    while (folder != node && folder->links)
        folder = folder->links->folder;
    return folder == node;
}

int link_path(const struct link *link, char path[PATH_MAX])
{
    char *start = path + PATH_MAX;

    for (char separator = '\0'; link; link = link->folder->links, separator = '/') {
        size_t len = strlen(link->name);

        if ((size_t)(start - path) <= len)
            return -ENAMETOOLONG;
        *--start = separator;
        start = memcpy(start - len, link->name, len);
        if (link->folder->id == 1) {
            memmove(path, start, (size_t)(path + PATH_MAX - start));
            return 0;
        }
    }
    return -ESTALE;
}

bool nodes_open(struct nodes *nodes)
{
    grow(nodes, &nodes->by_file, hash_of_node);
    grow(nodes, &nodes->by_name, hash_of_link);
    return nodes->by_file.heads && nodes->by_name.heads &&
           getrandom(&nodes->seed, sizeof nodes->seed, 0) == sizeof nodes->seed &&
           (nodes->root = node_new(nodes, 0, (struct file_id){0}, S_IFDIR));
}

void nodes_close(struct nodes *nodes)
{
    for (size_t slot = 0; slot < nodes->slot_count; slot++) {
        struct file_node *node = nodes_in_slot(nodes, slot);

        for (struct link *link = node ? node->links : NULL, *next; link; link = next) {
            next = link->next;
            free(link);
        }
        free(node);
    }
    free(nodes->slots);
    free(nodes->by_file.heads);
    free(nodes->by_name.heads);
}
