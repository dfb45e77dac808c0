/* Builds an outline from libyaml's events. */
#include "policy/files/outline.h"

#include <yaml.h>

struct outliner {
    struct span text;
    struct arena *arena;
    yaml_parser_t parser;
    yaml_event_t event;
    /* How far the text has been counted. libyaml's `index` is in characters in some releases and in
     * bytes in others, so its lines and columns are used. */
    size_t offset;
    size_t line;
    size_t column;
};

/* The length of the line break that `text` starts with, or 0. */
static size_t break_length(struct span text)
{
    static const char *const breaks[] = {"\r\n", "\n", "\r", "\xc2\x85", "\u2028", "\u2029"};

    for (size_t i = 0; i < COUNT_OF(breaks); i++)
        if (span_starts_with(text, span_of(breaks[i])))
            return strlen(breaks[i]);
    return 0;
}

/* Marks are asked for in the order of the text. */
static size_t offset_of(struct outliner *at, yaml_mark_t mark)
{
    while (at->offset < at->text.len &&
           (at->line < mark.line || (at->line == mark.line && at->column < mark.column))) {
        size_t line_break = break_length(span_after(at->text, at->offset));

        at->offset += line_break ? line_break : 1;
        while (at->offset < at->text.len && (at->text.data[at->offset] & 0xc0) == 0x80)
            at->offset++;
        at->line += line_break != 0;
        at->column = line_break ? 0 : at->column + 1;
    }
    return at->offset;
}

static struct result advance(struct outliner *outliner)
{
    yaml_event_delete(&outliner->event);
    return result_from(yaml_parser_parse(&outliner->parser, &outliner->event));
}

static struct result outline_node(struct outliner *outliner, struct outline **made);

static struct result outline_children(struct outliner *outliner, struct outline *parent)
{
    const yaml_event_t *event = &outliner->event;

    for (;;) {
        struct outline *key = NULL;
        struct outline *child;

        TRY(advance(outliner));
        if (event->type == YAML_MAPPING_END_EVENT || event->type == YAML_SEQUENCE_END_EVENT)
            break;
        if (parent->kind == OUTLINE_MAP) {
            TRY(outline_node(outliner, &key));
            TRY(advance(outliner));
        }
        TRY(outline_node(outliner, &child));
        child->key = key;
        *(parent->last ? &parent->last->next : &parent->first) = child;
        parent->last = child;
    }
    parent->end =
        parent->is_flow || !parent->last ? offset_of(outliner, event->end_mark) : parent->last->end;
    return RESULT_OK;
}

static struct result outline_node(struct outliner *outliner, struct outline **made)
{
    const yaml_event_t *event = &outliner->event;
    struct outline *node = *made = arena_alloc(outliner->arena, sizeof *node);

    if (!node)
        return RESULT_FAILED;
    node->start = offset_of(outliner, event->start_mark);
    if (event->type == YAML_MAPPING_START_EVENT) {
        node->kind = OUTLINE_MAP;
        node->is_flow = event->data.mapping_start.style == YAML_FLOW_MAPPING_STYLE;
        return outline_children(outliner, node);
    }
    if (event->type == YAML_SEQUENCE_START_EVENT) {
        node->kind = OUTLINE_LIST;
        node->is_flow = event->data.sequence_start.style == YAML_FLOW_SEQUENCE_STYLE;
        return outline_children(outliner, node);
    }
    node->end = offset_of(outliner, event->end_mark);
    node->kind = event->type == YAML_ALIAS_EVENT ? OUTLINE_ALIAS : OUTLINE_SCALAR;
    if (node->kind == OUTLINE_SCALAR)
        node->text = arena_string(outliner->arena,
                                  span_bytes(event->data.scalar.value, event->data.scalar.length));
    return result_from(!outliner->arena->failed);
}

static struct result outline_first_map(struct outliner *outliner, struct outline **root)
{
    do
        TRY(advance(outliner));
    while (outliner->event.type != YAML_MAPPING_START_EVENT &&
           outliner->event.type != YAML_STREAM_END_EVENT);
    return outliner->event.type == YAML_MAPPING_START_EVENT ? outline_node(outliner, root)
                                                            : RESULT_FAILED;
}

struct result outline_parse(struct span text, struct arena *arena, const struct outline **root)
{
    size_t start = text.len - span_without_bom(text).len;
    struct outliner outliner = {.text = text, .arena = arena, .offset = start};
    struct outline *map = NULL;

    if (!text.len || !yaml_parser_initialize(&outliner.parser))
        return RESULT_FAILED;
    yaml_parser_set_input_string(&outliner.parser, (const uint8_t *)text.data + start,
                                 text.len - start);

    struct result result = outline_first_map(&outliner, &map);

    yaml_event_delete(&outliner.event);
    yaml_parser_delete(&outliner.parser);
    *root = map;
    return result;
}

const struct outline *outline_get(const struct outline *map, const char *key)
{
    for (const struct outline *entry = map && map->kind == OUTLINE_MAP ? map->first : NULL; entry;
         entry = entry->next)
        if (span_is(span_of(entry->key->text), key))
            return entry;
    return NULL;
}
