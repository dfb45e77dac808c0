#include "base/table.h"

#include <search.h>
#include <stdlib.h>

struct table_entry {
    struct span key;
    void *value;
    char key_bytes[];
};

struct visitor {
    void (*visit)(void *value, void *context);
    void *context;
};

static int compare(const void *left, const void *right)
{
    return span_compare(((const struct table_entry *)left)->key,
                        ((const struct table_entry *)right)->key);
}

static struct table_entry *find(const struct table *table, struct span key)
{
    struct table_entry **found = tfind(&(struct table_entry){.key = key}, &table->root, compare);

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
            memcpy(entry->key_bytes, key.data, key.len);
        entry->key = span_bytes(entry->key_bytes, key.len);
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
    const struct visitor *visitor = closure;

    if (when == postorder || when == leaf)
        visitor->visit((*(struct table_entry *const *)node)->value, visitor->context);
}

void table_each(const struct table *table, void (*visit)(void *value, void *context), void *context)
{
    twalk_r(table->root, visit_node, &(struct visitor){visit, context});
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
