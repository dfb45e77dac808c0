/* A sandbox's `network` and `secrets` as a line of JSON, for the log and for approvals. */
#include "policy/files/rules_json.h"
#include "policy/files/logins.h"
#include "policy/files/sections.h"

/* The length of a character that YAML would refuse or take for a line break; else 0. */
static size_t special_character(const uint8_t *text, unsigned *code)
{
    size_t len = 0;

    if (text[0] < 0x80) {
        *code = text[0];
        len = 1;
    } else if (text[0] == 0xc2 && text[1]) {
        *code = text[1];
        len = 2;
    } else if ((text[0] & 0xf0) == 0xe0 && text[1] && text[2]) {
        *code = (text[0] & 0x0fU) << 12 | (text[1] & 0x3fU) << 6 | (text[2] & 0x3fU);
        len = 3;
    }
    return len && (*code < ' ' || (*code >= 0x7f && *code < 0xa0) || *code == 0x2028 ||
                   *code == 0x2029 || *code == 0xfeff || *code >= 0xfffe)
               ? len
               : 0;
}

static void add_string(struct buffer *out, const char *text)
{
    buffer_add(out, SPAN("\""));
    while (*text) {
        unsigned code = 0;
        size_t len = special_character((const uint8_t *)text, &code);

        if (len)
            buffer_printf(out, "\\u%04x", code);
        else
            buffer_printf(out, strchr("\"\\", *text) ? "\\%c" : "%c", *text);
        text += len ? len : 1;
    }
    buffer_add(out, SPAN("\""));
}

static bool needs_no_quotes(const char *text)
{
    uint64_t number;

    return strcmp(text, "true") == 0 || strcmp(text, "false") == 0 ||
           (text[0] != '0' && span_to_number(span_of(text), UINT32_MAX, &number));
}

void node_print_json(struct buffer *out, const struct node *node)
{
    const char *separator = "";

    if (node->kind == NODE_TEXT && !needs_no_quotes(node->text)) {
        add_string(out, node->text);
        return;
    }
    if (node->kind == NODE_TEXT || node->kind == NODE_NULL) {
        buffer_printf(out, "%s", node->kind == NODE_TEXT ? node->text : "null");
        return;
    }
    buffer_printf(out, node->kind == NODE_MAP ? "{" : "[");
    NODES_FOREACH (child, node) {
        if (node->kind == NODE_MAP && strcmp(child->key->text, "placeholder") == 0)
            continue;
        buffer_printf(out, "%s", separator);
        separator = ", ";
        if (node->kind == NODE_MAP) {
            add_string(out, child->key->text);
            buffer_printf(out, ": ");
        }
        node_print_json(out, child);
    }
    buffer_printf(out, node->kind == NODE_MAP ? "}" : "]");
}

/* A list that is being written. */
struct json_list {
    struct buffer *out;
    const char *only_file; /* what was written elsewhere is left out; NULL for nothing */
    const struct node *last;
};

/* A preset's rules share one node, and so do the parts of an AWS credential. */
static void add_item(struct json_list *list, const struct node *node)
{
    if (node == list->last || (list->only_file && node->file != list->only_file))
        return;
    buffer_printf(list->out, "%s", list->last ? ", " : "");
    node_print_json(list->out, node);
    list->last = node;
}

static void add_rules(struct json_list list, const char *key, const struct rules *rules)
{
    buffer_printf(list.out, "\"%s\": [", key);
    for (const struct rule *rule = rules->first; rule; rule = rule->next)
        add_item(&list, rule->node);
    buffer_printf(list.out, "]");
}

static bool names_secret(const char *const *options, const char *name)
{
    TEXTS_FOREACH (option, options)
        if (span_is(span_bytes(option, strcspn(option, "@")), name))
            return true;
    return false;
}

static void print_rules(const struct sandbox *sandbox, struct json_list list,
                        const char *const *lent)
{
    static const char *const plain_keys[] = {"mode", "inspect", "limits", NULL};
    const struct node *network = node_get(sandbox->node, "network");
    struct buffer *out = list.out;

    buffer_printf(out, "{\"network\": {");
    TEXTS_FOREACH (key, plain_keys) {
        if (!node_is_set(node_get(network, key)))
            continue;
        buffer_printf(out, "\"%s\": ", key);
        node_print_json(out, node_get(network, key));
        buffer_printf(out, ", ");
    }
    add_rules(list, "allow", &sandbox->policy->allow);
    buffer_printf(out, ", ");
    add_rules(list, "block", &sandbox->policy->block);
    if (sandbox->policy->passthrough.first) {
        buffer_printf(out, ", ");
        add_rules(list, "passthrough", &sandbox->policy->passthrough);
    }
    buffer_printf(out, "}, \"secrets\": [");
    for (size_t i = 0; i < sandbox->secret_count; i++)
        if (!names_secret(lent, sandbox->secrets[i].name))
            add_item(&list, secret_node(sandbox, sandbox->secrets[i].name));
    if (sandbox->logins)
        buffer_printf(out, "], \"logins\": [");
    list.last = NULL;
    TEXTS_FOREACH (name, sandbox->logins)
        add_item(&list, login_node(sandbox, name));
    buffer_printf(out, "]}");
}

void sandbox_print_rules(const struct sandbox *sandbox, const char *const *lent, struct buffer *out)
{
    print_rules(sandbox, (struct json_list){.out = out}, lent);
}

void sandbox_print_file_rules(const struct sandbox *sandbox, struct buffer *out)
{
    print_rules(sandbox, (struct json_list){.out = out, .only_file = sandbox->node->key->file},
                NULL);
}
