/* Builds the imported Sandboxfile, checks each setting by loading it, and prints the result. */
#include "policy/compat/draft.h"

#include <ctype.h>
#include <stdarg.h>
#include <yaml.h>

#include "base/text.h"
#include "policy/sandbox.h"

enum {
    NAME_LEN_MAX = 56
};

json_t *draft_add_sandbox(struct import_draft *draft, const char *name)
{
    json_t *sandbox = json_object();
    const char *own = is_plain_name(name, NAME_LEN_MAX) ? name : "sandbox";

    for (unsigned number = 2; json_object_get(draft->sandboxes, own); number++)
        own = arena_printf(&draft->arena, "sandbox-%u", number);
    if (json_object_set_new(draft->sandboxes, own, sandbox) == 0)
        return sandbox;
    draft->arena.failed = true;
    return NULL;
}

void draft_note_loss(struct import_draft *draft, const struct node *node, const char *format, ...)
{
    char text[sizeof draft->err->text];
    CLEANUP(buffer_free) struct buffer safe = {0};
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    text_as_ascii(&safe, span_of(text));
    json_array_append_new(
        draft->losses,
        json_sprintf("line %u: %s", node->key ? node->key->line : node->line, buffer_text(&safe)));
}

void draft_note_other_keys(struct import_draft *draft, const struct node *map, const char *known)
{
    for (const struct node *entry = map && map->kind == NODE_MAP ? map->children : NULL; entry;
         entry = entry->next)
        if (!strstr(arena_printf(&draft->arena, " %s ", known),
                    arena_printf(&draft->arena, " %s ", entry->key->text)))
            draft_note_loss(draft, entry, "'%s' is left out: a Sandboxfile has nothing like it",
                            entry->key->text);
}

static bool has_expansion(const struct node *node)
{
    bool found = strstr(node_text(node), "${");

    NODES_FOREACH (child, node)
        found |= has_expansion(child);
    return found;
}

/* The variable may hold a key, so its value is never printed. */
bool draft_can_use(struct import_draft *draft, const struct node *node)
{
    if (!node_is_set(node) || !draft->expands || !has_expansion(node))
        return node_is_set(node);
    draft_note_loss(draft, node,
                    "%s is left out: a Sandboxfile expands no ${NAME}; write its value, "
                    "or declare a secret",
                    node->key ? arena_printf(&draft->arena, "'%s'", node->key->text) : "this");
    return false;
}

bool draft_is_valid(const json_t *sandbox, struct error *why)
{
    static const struct host_config no_config;
    CLEANUP(sandbox_free) struct sandbox loaded = {0};
    CLEANUP(buffer_free) struct buffer text = {0};
    json_auto_t *sandboxes = json_pack("{s:O}", "trial", sandbox);

    draft_print(&(struct import_draft){.sandboxes = sandboxes}, &text);
    if (!result_failed(
            sandbox_load(&(struct sandbox_request){.file = "trial", .content = buffer_span(&text)},
                         &no_config, &loaded, why)))
        return true;
    error_usage(why, "%s", error_cause(why));
    return false;
}

void draft_set(struct import_draft *draft, json_t *sandbox, const char *key, json_t *value,
               const struct node *origin)
{
    json_auto_t *alone = value ? json_pack("{s:o}", key, value) : NULL;
    struct error why;

    if (alone && draft_is_valid(alone, &why))
        json_object_update(sandbox, alone);
    else if (alone)
        draft_note_loss(draft, origin, "'%s' is left out: %s", key, why.text);
}

struct result draft_set_restriction(struct import_draft *draft, json_t *sandbox, const char *key,
                                    const struct node *value)
{
    if (!node_is_set(value))
        return RESULT_OK;

    json_auto_t *alone = json_pack("{s:o}", key, node_as_json(value));
    struct error why;

    if (has_expansion(value))
        error_usage(&why, "a Sandboxfile expands no ${NAME}; write its value");
    else if (draft_is_valid(alone, &why))
        return json_object_update(sandbox, alone) == 0 ? RESULT_OK : error_no_memory(draft->err);
    return node_error(value, draft->err,
                      "'%s' cannot be carried over, and without it more would be allowed: %s",
                      value->key->text, why.text);
}

void draft_set_cpus(struct import_draft *draft, json_t *sandbox, const struct node *value)
{
    char *end;
    double wanted = strtod(node_text(value), &end);

    if (*end || !(wanted > 0 && wanted <= UINT8_MAX)) {
        draft_set(draft, sandbox, "cpus", node_as_json(value), value);
        return;
    }

    unsigned cpus = wanted < 1 ? 1 : (unsigned)wanted;

    if (cpus != wanted)
        draft_note_loss(draft, value, "'cpus' becomes %u, since it must be a whole number", cpus);
    draft_set(draft, sandbox, "cpus", json_sprintf("%u", cpus), value);
}

void draft_append(struct import_draft *draft, json_t *sandbox, const char *key, json_t *value,
                  const struct node *origin)
{
    json_auto_t *longer = json_array();
    json_auto_t *trial = json_copy(sandbox);
    struct error why;

    /* Variables may be many, and each is valid or not by itself. */
    if (strcmp(key, "env") == 0 && json_object_get(sandbox, key)) {
        json_auto_t *alone = json_pack("{s:[O]}", key, value);

        if (draft_is_valid(alone, &why)) {
            json_array_append_new(json_object_get(sandbox, key), value);
            return;
        }
    }
    json_array_extend(longer, json_object_get(sandbox, key));
    json_array_append_new(longer, value);
    json_object_set(trial, key, longer);
    if (draft_is_valid(trial, &why))
        json_object_set(sandbox, key, longer);
    else
        draft_note_loss(draft, origin, "this one of '%s' is left out: %s", key, why.text);
}

json_t *node_as_json(const struct node *node)
{
    if (!node_is_set(node))
        return NULL;
    if (node->kind == NODE_TEXT)
        return json_string(node->text);

    json_t *json = node->kind == NODE_MAP ? json_object() : json_array();

    NODES_FOREACH (child, node) {
        json_t *value = node_is_set(child) ? node_as_json(child) : json_null();

        if (node->kind == NODE_MAP)
            json_object_set_new(json, child->key->text, value);
        else
            json_array_append_new(json, value);
    }
    return json;
}

const char *node_text(const struct node *node)
{
    return node && node->kind == NODE_TEXT ? node->text : "";
}

/* Quotes keep other readers of YAML from taking "no" or "8080:80" for something else. */
static int add_scalar(yaml_document_t *document, const char *text)
{
    static const char *const words[] = {"null", "yes", "no", "on", "off", "y", "n", NULL};
    size_t digits = strspn(text, "0123456789");
    bool is_plain =
        digits ? text[0] != '0' && !text[digits + (isalpha((uint8_t)text[digits]) != 0)]
               : is_plain_name(text, SIZE_MAX) && !texts_contain_nocase(words, span_of(text));

    return yaml_document_add_scalar(document, NULL, (yaml_char_t *)text, -1,
                                    is_plain ? YAML_PLAIN_SCALAR_STYLE
                                             : YAML_DOUBLE_QUOTED_SCALAR_STYLE);
}

static int add_value(yaml_document_t *document, json_t *value, bool drops_empty)
{
    const char *key;
    json_t *inner;
    size_t index;

    if (!json_is_object(value) && !json_is_array(value))
        return add_scalar(document, json_is_string(value) ? json_string_value(value) : "");

    int node = json_is_object(value)
                   ? yaml_document_add_mapping(document, NULL, YAML_BLOCK_MAPPING_STYLE)
                   : yaml_document_add_sequence(document, NULL, YAML_BLOCK_SEQUENCE_STYLE);

    json_array_foreach (value, index, inner)
        yaml_document_append_sequence_item(document, node, add_value(document, inner, false));
    json_object_foreach (value, key, inner) {
        if (drops_empty && json_is_array(inner) && json_array_size(inner) == 0)
            continue;

        int key_node = add_scalar(document, key);

        yaml_document_append_mapping_pair(document, node, key_node,
                                          add_value(document, inner, strcmp(key, "network") == 0));
    }
    return node;
}

static int add_bytes(void *out, unsigned char *bytes, size_t len)
{
    buffer_add(out, span_bytes(bytes, len));
    return 1;
}

void draft_print(const struct import_draft *draft, struct buffer *out)
{
    json_auto_t *root = json_pack("{s:O}", "sandboxes", draft->sandboxes);
    yaml_document_t document;
    yaml_emitter_t emitter;

    if (!root || !yaml_emitter_initialize(&emitter)) {
        out->failed = true;
        return;
    }
    yaml_emitter_set_output(&emitter, add_bytes, out);
    yaml_emitter_set_width(&emitter, -1);
    yaml_emitter_set_unicode(&emitter, true);
    out->failed |= !yaml_document_initialize(&document, NULL, NULL, NULL, true, true) ||
                   !add_value(&document, root, false) || !yaml_emitter_dump(&emitter, &document);
    yaml_emitter_delete(&emitter);
}
