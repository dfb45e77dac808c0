/* Builds the tree from libyaml's events, with limits on its depth and size. */
#include "policy/files/document.h"

#include <stdarg.h>
#include <stdio.h>
#include <yaml.h>

#include "base/table.h"

enum {
    DEPTH_MAX = 32,
    WEIGHT_MAX = 500000,
    BYTES_PER_WEIGHT = 64
};

#define STAR_HINT "a value that starts with '*' needs quotes, as in \"*.example.com\""

struct yaml_loader {
    const char *file;
    struct span bytes;
    yaml_parser_t parser;
    yaml_event_t event;
    struct table anchors;
    struct arena *arena;
    struct error *err;
};

struct result node_error(const struct node *node, struct error *err, const char *format, ...)
{
    char text[sizeof err->text];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (!node->file)
        return error_usage(err, "on the command line, '%s': %s", node->text, text);
    return error_at(err, node->file, node->line, node->column, "%s", text);
}

struct result node_locate_error(const struct node *node, struct result result, struct error *err)
{
    return result_failed(result) ? node_error(node, err, "%s", err->text) : result;
}

static struct result error_at_mark(struct yaml_loader *loader, yaml_mark_t mark, const char *text)
{
    return error_at(loader->err, loader->file, (unsigned)mark.line + 1, (unsigned)mark.column + 1,
                    "%s", text);
}

static struct result explain_bad_bytes(struct yaml_loader *loader)
{
    struct span before = span_first(loader->bytes, loader->parser.problem_offset);
    yaml_mark_t mark = {0};

    for (size_t i = 0; i < before.len; i++) {
        mark.line += before.data[i] == '\n';
        mark.column = before.data[i] == '\n' ? 0 : mark.column + 1;
    }
    error_usage(loader->err, "%s; save the file as UTF-8 text", loader->parser.problem);
    return error_at_mark(loader, mark, loader->err->text);
}

static struct result explain_syntax_error(struct yaml_loader *loader)
{
    const yaml_parser_t *parser = &loader->parser;
    const char *context = parser->context ? parser->context : "";

    if (parser->error == YAML_MEMORY_ERROR)
        return error_no_memory(loader->err);
    if (parser->error == YAML_READER_ERROR)
        return explain_bad_bytes(loader);
    /* libyaml has no code for this error. Its wording chooses only the hint. */
    if (strstr(context, "an alias"))
        return error_at_mark(loader, parser->context_mark, STAR_HINT);
    if (parser->buffer.pointer && *parser->buffer.pointer == '`')
        return error_at_mark(
            loader, parser->problem_mark,
            "YAML does not allow a backtick here; remove the fence of a pasted code block");
    if (span_find(loader->bytes, SPAN(NO_BREAK_SPACE)))
        return error_at_mark(loader, parser->problem_mark,
                             "not valid YAML, and the file has " NO_BREAK_HINT);
    if (parser->buffer.pointer && *parser->buffer.pointer == '\t')
        return error_at_mark(loader, parser->problem_mark,
                             "YAML does not allow tabs for indentation; use spaces");
    error_usage(loader->err, "not valid YAML: %s%s%s; check the indentation, quotes and brackets",
                parser->problem, *context ? " " : "", context);
    return error_at_mark(loader, parser->problem_mark, loader->err->text);
}

static struct result advance(struct yaml_loader *loader)
{
    yaml_event_delete(&loader->event);
    return yaml_parser_parse(&loader->parser, &loader->event) ? RESULT_OK
                                                              : explain_syntax_error(loader);
}

static struct result load_scalar(struct yaml_loader *loader, struct node *node)
{
    struct span text =
        span_bytes(loader->event.data.scalar.value, loader->event.data.scalar.length);
    const char *tag = (const char *)loader->event.data.scalar.tag;
    bool is_null = tag ? strcmp(tag, YAML_NULL_TAG) == 0
                       : loader->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                             (text.len == 0 || span_is(text, "~") || span_is_nocase(text, "null"));

    if (span_find(text, SPAN("\0")))
        return node_error(node, loader->err, "a value cannot hold a NUL character; remove it");
    node->weight += text.len / BYTES_PER_WEIGHT;
    node->kind = is_null ? NODE_NULL : NODE_TEXT;
    node->text = arena_string(loader->arena, text);
    return node->text ? RESULT_OK : error_no_memory(loader->err);
}

static struct result load_alias(struct yaml_loader *loader, struct node *node)
{
    const char *name = (const char *)loader->event.data.alias.anchor;
    const struct node *anchored = table_get(&loader->anchors, span_of(name));

    if (!anchored)
        return node_error(node, loader->err, "there is no anchor '&%s' above; " STAR_HINT, name);
    *node = *anchored;
    node->next = NULL;
    return RESULT_OK;
}

static struct result add_weight(struct yaml_loader *loader, struct node *parent, size_t weight)
{
    parent->weight += weight;
    if (parent->weight > WEIGHT_MAX)
        return node_error(
            parent, loader->err,
            "with its aliases written out this has over %d values or %d MB; use fewer aliases",
            WEIGHT_MAX, WEIGHT_MAX * BYTES_PER_WEIGHT / 1000000);
    return RESULT_OK;
}

static struct result add_child(struct yaml_loader *loader, struct node *parent, struct node ***end,
                               struct node *child)
{
    **end = child;
    *end = &child->next;
    parent->height = child->height < parent->height ? parent->height : child->height + 1;
    if (parent->height > DEPTH_MAX)
        return node_error(parent, loader->err, "nested more than %d deep; flatten it", DEPTH_MAX);
    return RESULT_OK;
}

/* Adds what the maps of a "<<" have and `map` lacks. */
static struct result merge(struct yaml_loader *loader, struct node *map, struct node ***end,
                           struct table *keys, const struct node *sources)
{
    bool several = sources->kind == NODE_LIST;

    for (const struct node *source = several ? sources->children : sources; source;
         source = several ? source->next : NULL) {
        if (source->kind != NODE_MAP)
            return node_error(source, loader->err, "'<<' takes a map, such as the alias *defaults");
        NODES_FOREACH (entry, source) {
            if (table_get(keys, span_of(entry->key->text)))
                continue;

            struct node *copy = arena_alloc(loader->arena, sizeof *copy);

            if (!copy || result_failed(table_put(keys, span_of(entry->key->text), copy)))
                return error_no_memory(loader->err);
            *copy = *entry;
            copy->next = NULL;
            TRY(add_child(loader, map, end, copy));
        }
    }
    return RESULT_OK;
}

static struct result load_node(struct yaml_loader *loader, unsigned depth, struct node **loaded);

static struct result load_map(struct yaml_loader *loader, unsigned depth, struct node *map)
{
    CLEANUP(table_forget) struct table keys = {0};
    struct node **end = &map->children;
    const struct node *merged = NULL;

    map->kind = NODE_MAP;
    for (;;) {
        struct node *key;
        struct node *value;

        TRY(advance(loader));
        if (loader->event.type == YAML_MAPPING_END_EVENT)
            return merged ? merge(loader, map, &end, &keys, merged) : RESULT_OK;
        TRY(load_node(loader, depth + 1, &key));
        if (key->kind != NODE_TEXT)
            return node_error(key, loader->err, "a key must be a word, followed by ':'");

        const struct node *earlier = table_get(&keys, span_of(key->text));

        if (earlier)
            return node_error(key, loader->err, "'%s' is repeated; join it with the one on line %u",
                              key->text, earlier->line);
        if (result_failed(table_put(&keys, span_of(key->text), key)))
            return error_no_memory(loader->err);
        TRY(advance(loader));
        TRY(load_node(loader, depth + 1, &value));
        /* A merge's sources count whole, since even what it leaves out takes time. */
        TRY(add_weight(loader, map, key->weight - 1 + value->weight));
        value->key = key;
        if (strcmp(key->text, "<<") == 0)
            merged = value;
        else
            TRY(add_child(loader, map, &end, value));
    }
}

static struct result load_list(struct yaml_loader *loader, unsigned depth, struct node *list)
{
    struct node **end = &list->children;

    list->kind = NODE_LIST;
    for (;;) {
        struct node *item;

        TRY(advance(loader));
        if (loader->event.type == YAML_SEQUENCE_END_EVENT)
            return RESULT_OK;
        TRY(load_node(loader, depth + 1, &item));
        TRY(add_weight(loader, list, item->weight));
        item->key = NULL;
        TRY(add_child(loader, list, &end, item));
    }
}

/* "! example.com" may be meant as a denial, and "!include FILE" as more rules. Neither may be read
 * as if the tag were not there. */
static bool has_own_tag(const yaml_event_t *event)
{
    const char *tag =
        (const char *)(event->type == YAML_SCALAR_EVENT          ? event->data.scalar.tag
                       : event->type == YAML_MAPPING_START_EVENT ? event->data.mapping_start.tag
                                                                 : event->data.sequence_start.tag);

    return tag && !span_starts_with(span_of(tag), SPAN("tag:yaml.org,2002:"));
}

static struct result load_node(struct yaml_loader *loader, unsigned depth, struct node **loaded)
{
    const yaml_event_t *event = &loader->event;
    struct node *node = *loaded = arena_alloc(loader->arena, sizeof *node);

    if (!node) {
        error_no_memory(loader->err);
        return RESULT_FAILED;
    }
    *node = (struct node){.file = loader->file,
                          .line = (unsigned)event->start_mark.line + 1,
                          .column = (unsigned)event->start_mark.column + 1,
                          .weight = 1};
    if (depth > DEPTH_MAX)
        return node_error(node, loader->err, "nested more than %d deep; flatten it", DEPTH_MAX);
    if (event->type == YAML_ALIAS_EVENT)
        return load_alias(loader, node);
    if (has_own_tag(event))
        return node_error(node, loader->err,
                          "'!' starts a YAML tag, and keyweir knows none; put quotes around text "
                          "that starts with it, and list hosts to refuse under 'block'");

    const yaml_char_t *name = event->type == YAML_SCALAR_EVENT ? event->data.scalar.anchor
                              : event->type == YAML_MAPPING_START_EVENT
                                  ? event->data.mapping_start.anchor
                                  : event->data.sequence_start.anchor;
    struct span anchor = arena_copy(loader->arena, span_of((const char *)name));

    TRY(event->type == YAML_SCALAR_EVENT          ? load_scalar(loader, node)
        : event->type == YAML_MAPPING_START_EVENT ? load_map(loader, depth, node)
                                                  : load_list(loader, depth, node));
    if (anchor.len && result_failed(table_put(&loader->anchors, anchor, node)))
        return error_no_memory(loader->err);
    return RESULT_OK;
}

static struct result load_stream(struct yaml_loader *loader, struct node **root)
{
    TRY(advance(loader));
    TRY(advance(loader));
    while (loader->event.type == YAML_DOCUMENT_START_EVENT) {
        struct node *document;

        TRY(advance(loader));
        TRY(load_node(loader, 0, &document));
        if (document->kind != NODE_NULL && (*root)->kind != NODE_NULL)
            return node_error(document, loader->err, "a second YAML document; remove the '---'");
        if (document->kind != NODE_NULL)
            *root = document;
        TRY(advance(loader));
        TRY(advance(loader));
    }
    return RESULT_OK;
}

struct result document_parse(const char *file, struct span bytes, struct arena *arena,
                             const struct node **root, struct error *err)
{
    struct yaml_loader loader = {.file = file, .bytes = bytes, .arena = arena, .err = err};
    struct node *document = arena_alloc(arena, sizeof *document);

    if (!document || !yaml_parser_initialize(&loader.parser)) {
        error_no_memory(err);
        return RESULT_FAILED;
    }
    *document = (struct node){.file = file, .line = 1, .column = 1};
    yaml_parser_set_input_string(&loader.parser, (const uint8_t *)(bytes.len ? bytes.data : ""),
                                 bytes.len);

    struct result result = load_stream(&loader, &document);

    yaml_event_delete(&loader.event);
    yaml_parser_delete(&loader.parser);
    table_clear(&loader.anchors, NULL);
    *root = document;
    return result;
}

struct node *node_of_text(struct arena *arena, const char *text)
{
    struct node *node = arena_alloc(arena, sizeof *node);

    if (node)
        *node = (struct node){.kind = NODE_TEXT, .text = text};
    return node;
}

const struct node *node_get(const struct node *map, const char *key)
{
    if (map && map->kind == NODE_MAP)
        NODES_FOREACH (entry, map)
            if (strcmp(entry->key->text, key) == 0)
                return entry;
    return NULL;
}

static const struct node *without_list_of_one(const struct node *node)
{
    if (node && node->kind == NODE_LIST && node->children && !node->children->next)
        node = node->children;
    return node && node->kind != NODE_NULL ? node : NULL;
}

static bool maps_equal(const struct node *map, const struct node *other)
{
    CLEANUP(table_forget) struct table entries = {0};

    NODES_FOREACH (entry, map)
        if (result_failed(table_put(&entries, span_of(entry->key->text), (void *)entry)))
            return false;
    NODES_FOREACH (entry, other) {
        const struct node *same = table_remove(&entries, span_of(entry->key->text));

        if (!same || !nodes_equal(same, entry))
            return false;
    }
    return entries.count == 0;
}

bool nodes_equal(const struct node *a, const struct node *b)
{
    a = without_list_of_one(a);
    b = without_list_of_one(b);
    if (!a || !b || a->kind != b->kind)
        return !a && !b;
    if (a->kind == NODE_TEXT)
        return strcmp(a->text, b->text) == 0;
    if (a->kind == NODE_MAP)
        return maps_equal(a, b);
    for (a = a->children, b = b->children; a && b; a = a->next, b = b->next)
        if (!nodes_equal(a, b))
            return false;
    return !a && !b;
}

void node_print(struct buffer *out, const struct node *node)
{
    if (node->kind == NODE_TEXT || node->kind == NODE_NULL) {
        bool quoted = node->text && strpbrk(node->text, "*,[]{}");

        buffer_printf(out, quoted ? "\"%s\"" : "%s", node->text ? node->text : "");
        return;
    }
    buffer_printf(out, node->kind == NODE_MAP ? "{" : "[");
    NODES_FOREACH (child, node) {
        if (node->kind == NODE_MAP)
            buffer_printf(out, "%s: ", child->key->text);
        node_print(out, child);
        if (child->next)
            buffer_printf(out, ", ");
    }
    buffer_printf(out, node->kind == NODE_MAP ? "}" : "]");
}
