/* A YAML file as a tree whose nodes know their line and column. Anchors and merge keys are already
 * resolved. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/error.h"

#define NO_BREAK_SPACE "\xc2\xa0"
#define NO_BREAK_HINT "no-break spaces, as from a web page; replace them with plain ones"

enum {
    DOCUMENT_SIZE_MAX = 1 << 20
};

enum node_kind {
    NODE_NULL,
    NODE_TEXT,
    NODE_LIST,
    NODE_MAP,
};

struct node {
    enum node_kind kind;
    const char *text;
    const struct node *key; /* for a map's child */
    struct node *children;
    struct node *next;
    const char *file; /* NULL for what came from the command line */
    unsigned line;
    unsigned column;
    size_t weight; /* the nodes it stands for, with aliases written out; long text counts more */
    unsigned height;
};

#define NODES_FOREACH(item, parent) \
    for (const struct node *item = (parent)->children; item; item = item->next)

/* `file` names it in errors. All of the tree lies in the arena. */
MUST_USE struct result document_parse(const char *file, struct span bytes, struct arena *arena,
                                      const struct node **root, struct error *err);

/* A text that no file has, as from the command line. A failure gives NULL, and marks the arena. */
struct node *node_of_text(struct arena *arena, const char *text);

/* A map's value for `key`, or NULL. */
const struct node *node_get(const struct node *map, const char *key);

/* Compares values. A map's order does not count, a single value equals a list of that value, and
 * NULL equals an empty node. */
bool nodes_equal(const struct node *a, const struct node *b);

/* Prints the node on one line, in YAML's flow style. */
void node_print(struct buffer *out, const struct node *node);

/* Prints the node as JSON that is also valid YAML. A `placeholder` key is left out. */
void node_print_json(struct buffer *out, const struct node *node);

/* An error that starts with the node's place. */
struct result node_error(const struct node *node, struct error *err, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* If `result` is a failure, puts the node's file, line and column before the error's text. */
MUST_USE struct result node_locate_error(const struct node *node, struct result result,
                                         struct error *err);
