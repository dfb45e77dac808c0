#include "vm-launcher/files/tree/change_queue.h"

enum {
    QUEUE_SIZE_MAX = 2 << 20
};

struct change_queue {
    struct buffer bytes;
    size_t start;  /* of those that are not taken yet */
    size_t latest; /* where the last change starts */
    /* Each counts changes since the start. A sweep counts as one. */
    uint64_t added;
    uint64_t taken;
    uint64_t applied;
    /* A sweep goes through all nodes. It waits for the changes before it, and replaces those that
     * come before it has begun. */
    bool is_sweep_due;
    bool is_sweeping;
    size_t sweep_slot;
};

struct change_queue *change_queue_new(void)
{
    return calloc(1, sizeof(struct change_queue));
}

void change_queue_free(struct change_queue *queue)
{
    if (queue)
        buffer_free(&queue->bytes);
    free(queue);
}

static size_t encode(char *out, struct host_change change, const char *name)
{
    change.name_len = (uint32_t)strnlen(name, NAME_MAX);
    memset(out, 0, host_change_size(&change));
    memcpy(out, &change, sizeof change);
    memcpy(out + sizeof change, name, change.name_len);
    return host_change_size(&change);
}

void change_expire_all(struct file_tree *tree)
{
    tree->changes->added += !tree->changes->is_sweep_due;
    tree->changes->is_sweep_due = true;
}

void change_add(struct file_tree *tree, struct host_change change, const char *name)
{
    struct change_queue *queue = tree->changes;
    char bytes[sizeof change + NAME_MAX + HOST_CHANGE_ALIGNMENT];
    struct span encoded = span_bytes(bytes, encode(bytes, change, name));

    if (queue->latest >= queue->start &&
        span_equal(span_after(buffer_span(&queue->bytes), queue->latest), encoded))
        return;
    if (queue->is_sweep_due || queue->bytes.len > QUEUE_SIZE_MAX ||
        !buffer_reserve(&queue->bytes, encoded.len)) {
        change_expire_all(tree);
        return;
    }
    queue->latest = queue->bytes.len;
    buffer_add(&queue->bytes, encoded);
    queue->added++;
}

void change_drop_name(struct file_tree *tree, const struct file_node *folder, const char *name)
{
    change_add(tree,
               (struct host_change){.folder = folder->id,
                                    .effects = CHANGE_DROP_NAME | CHANGE_DROP_FOLDER},
               name);
}

void change_drop_content(struct file_tree *tree, const struct file_node *node)
{
    change_add(tree, (struct host_change){.file = node->id, .effects = CHANGE_DROP_FILE}, "");
}

bool changes_are_waiting(const struct file_tree *tree)
{
    return tree->changes->taken < tree->changes->added;
}

/* Expires each node by one name. The last change drops the other names, with the missing ones. */
static size_t sweep(struct file_tree *tree, char *batch)
{
    struct change_queue *queue = tree->changes;
    const size_t change_size_max = sizeof(struct host_change) + NAME_MAX + HOST_CHANGE_ALIGNMENT;
    size_t len = 0;

    while (len + 2 * change_size_max <= HOST_CHANGES_BATCH_SIZE &&
           queue->sweep_slot < tree->nodes.slot_count) {
        const struct file_node *node = nodes_in_slot(&tree->nodes, queue->sweep_slot++);

        if (node && node->links)
            len += encode(batch + len,
                          (struct host_change){.folder = node->links->folder->id,
                                               .file = node->id,
                                               .effects = CHANGE_EXPIRE_NAME | CHANGE_DROP_FILE},
                          node->links->name);
    }
    if (queue->sweep_slot < tree->nodes.slot_count)
        return len;
    queue->is_sweeping = false;
    queue->taken++;
    return len +
           encode(batch + len, (struct host_change){.effects = CHANGE_DROP_MISSING_NAMES}, "");
}

size_t changes_take(struct file_tree *tree, char batch[HOST_CHANGES_BATCH_SIZE])
{
    struct change_queue *queue = tree->changes;
    size_t len = 0;

    if (queue->is_sweep_due && !queue->is_sweeping && !queue->bytes.len) {
        queue->is_sweep_due = false;
        queue->is_sweeping = true;
        queue->sweep_slot = 0;
    }
    if (queue->is_sweeping)
        return sweep(tree, batch);
    for (struct host_change change; queue->start < queue->bytes.len; queue->taken++) {
        memcpy(&change, queue->bytes.data + queue->start, sizeof change);
        if (len + host_change_size(&change) > HOST_CHANGES_BATCH_SIZE)
            return len;
        memcpy(batch + len, queue->bytes.data + queue->start, host_change_size(&change));
        len += host_change_size(&change);
        queue->start += host_change_size(&change);
    }
    buffer_free(&queue->bytes);
    queue->start = queue->latest = 0;
    return len;
}

void changes_confirm(struct file_tree *tree)
{
    tree->changes->applied = tree->changes->taken;
}

uint64_t changes_ticket(const struct file_tree *tree)
{
    return tree->changes->added;
}

bool changes_are_applied(const struct file_tree *tree, uint64_t ticket)
{
    return tree->changes->applied >= ticket;
}
