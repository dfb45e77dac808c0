/* The table is the C library's tsearch() tree. */
#include "base/table.h"

#include <endian.h>
#include <search.h>
#include <stdlib.h>

struct table_entry {
    uint64_t start; /* the key's first 8 bytes, as a number that sorts as they do */
    struct span key;
    void *value;
};

struct table_visitor {
    void (*visit)(void *value, void *context);
    void *context;
};

static struct table_entry entry_for(struct span key)
{
    uint64_t start = 0;

    if (key.len >= sizeof start)
        memcpy(&start, key.data, sizeof start);
    else if (key.len)
        memcpy(&start, key.data, key.len);
    return (struct table_entry){.start = be64toh(start), .key = key};
}

static int compare(const void *left, const void *right)
{
    const struct table_entry *a = left;
    const struct table_entry *b = right;

    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return span_compare(a->key, b->key);
}

static struct table_entry *find(const struct table *table, struct span key)
{
    struct table_entry wanted = entry_for(key);
    struct table_entry **found = tfind(&wanted, &table->root, compare);

    return found ? *found : NULL;
}

void *table_get(const struct table *table, struct span key)
{
    struct table_entry *entry = find(table, key);

    return entry ? entry->value : NULL;
}

struct result table_put(struct table *table, struct span key, void *value)
{
    struct table_entry *entry = find(table, key);

    if (!entry) {
        entry = malloc(sizeof *entry + key.len);
        if (!entry)
            return RESULT_FAILED;
        if (key.len)
            memcpy(entry + 1, key.data, key.len);
        *entry = entry_for(span_bytes(entry + 1, key.len));
        if (!tsearch(entry, &table->root, compare)) {
            free(entry);
            return RESULT_FAILED;
        }
        table->count++;
    }
    entry->value = value;
    return RESULT_OK;
}

void *table_remove(struct table *table, struct span key)
{
    struct table_entry *entry = find(table, key);

    if (!entry)
        return NULL;

    void *value = entry->value;

    tdelete(entry, &table->root, compare);
    table->count--;
    free(entry);
    return value;
}

static void visit_node(const void *node, VISIT when, void *closure)
{
    const struct table_visitor *visitor = closure;

    if (when == postorder || when == leaf)
        visitor->visit((*(struct table_entry *const *)node)->value, visitor->context);
}

void table_each(const struct table *table, void (*visit)(void *value, void *context), void *context)
{
    twalk_r(table->root, visit_node, &(struct table_visitor){.visit = visit, .context = context});
}

static void release_value(void *value, void *context)
{
    void (**release)(void *) = context;

    (*release)(value);
}

void table_clear(struct table *table, void (*release)(void *value))
{
    if (release)
        table_each(table, release_value, &release);
    tdestroy(table->root, free);
    *table = (struct table){0};
}
