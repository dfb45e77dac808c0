/* Follows the keys from a sandbox to its list `network.allow`, and writes what is missing. An edit
 * need not be right for every text, because check_result() refuses one that is not. */
#include "policy/files/rule_editor.h"

#include "base/cleanup.h"
#include "policy/files/outline.h"
#include "policy/files/values.h"

#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/:"

enum edit_level {
    LEVEL_SANDBOX,
    LEVEL_NETWORK,
    LEVEL_ALLOW,
};

/* The key that leads from each level to the next. */
static const char *const keys[] = {[LEVEL_SANDBOX] = "network", [LEVEL_NETWORK] = "allow"};

struct editor {
    struct span text;
    size_t copied; /* how much of `text` has gone to `out`, or been replaced */
    struct buffer *out;
    const char *newline;
    bool is_json;
    int indent_step;
    const char *item;             /* the new rule */
    const struct node *old_rules; /* the sandbox's, wherever they are written; or NULL */
    bool has_copied_list;
};

static void copy_up_to(struct editor *editor, size_t end)
{
    if (end <= editor->copied)
        return;
    buffer_add(editor->out, span_after(span_first(editor->text, end), editor->copied));
    editor->copied = end;
}

static bool is_break(char c)
{
    return c == '\n' || c == '\r';
}

static size_t line_start(const struct editor *editor, size_t offset)
{
    while (offset && !is_break(editor->text.data[offset - 1]))
        offset--;
    return offset;
}

static size_t line_end(const struct editor *editor, size_t offset)
{
    while (offset < editor->text.len && !is_break(editor->text.data[offset]))
        offset++;
    return offset;
}

static int column_of(const struct editor *editor, size_t offset)
{
    return (int)(offset - line_start(editor, offset));
}

/* What its line has before `offset`. */
static struct span line_before(const struct editor *editor, size_t offset)
{
    return span_after(span_first(editor->text, offset), line_start(editor, offset));
}

/* A new line goes after the comment of the line on which a value ends. */
static void copy_line_of(struct editor *editor, size_t value_end)
{
    /* A block scalar includes its line break. */
    while (value_end && is_break(editor->text.data[value_end - 1]))
        value_end--;
    copy_up_to(editor, line_end(editor, value_end));
}

static void start_line(struct editor *editor, int column)
{
    buffer_printf(editor->out, "%s%*s", editor->newline, column, "");
}

static bool may_be_plain(const char *text)
{
    return text[0] && !text[strspn(text, PLAIN_CHARACTERS)] && !strchr("-:.", text[0]) &&
           !span_ends_with(span_of(text), SPAN(":")) && strcasecmp(text, "null") != 0;
}

static void print_rule(struct buffer *out, const struct node *rule, bool as_json)
{
    if (!as_json && rule->kind == NODE_TEXT && may_be_plain(rule->text))
        buffer_add(out, span_of(rule->text));
    else
        node_print_json(out, rule);
}

static void print_key(struct editor *editor, enum edit_level level)
{
    buffer_printf(editor->out, editor->is_json ? "\"%s\":" : "%s:", keys[level]);
}

static void print_flow_value(struct editor *editor, enum edit_level level);

static void print_flow_entry(struct editor *editor, enum edit_level level)
{
    print_key(editor, level);
    buffer_add(editor->out, SPAN(" "));
    print_flow_value(editor, level + 1);
}

static void print_flow_value(struct editor *editor, enum edit_level level)
{
    if (level != LEVEL_ALLOW) {
        buffer_add(editor->out, SPAN("{"));
        print_flow_entry(editor, level);
        buffer_add(editor->out, SPAN("}"));
        return;
    }
    buffer_add(editor->out, SPAN("["));
    ITEMS_FOREACH (rule, editor->old_rules) {
        print_rule(editor->out, rule, editor->is_json);
        buffer_add(editor->out, SPAN(", "));
        editor->has_copied_list = true;
    }
    buffer_printf(editor->out, "%s]", editor->item);
}

static void print_block_value(struct editor *editor, enum edit_level level, int column)
{
    for (; level != LEVEL_ALLOW; level++, column += editor->indent_step) {
        start_line(editor, column);
        print_key(editor, level);
    }
    ITEMS_FOREACH (rule, editor->old_rules) {
        start_line(editor, column);
        buffer_add(editor->out, SPAN("- "));
        print_rule(editor->out, rule, editor->is_json);
        editor->has_copied_list = true;
    }
    start_line(editor, column);
    buffer_printf(editor->out, "- %s", editor->item);
}

static void print_child(struct editor *editor, enum edit_level level)
{
    if (level == LEVEL_ALLOW)
        buffer_add(editor->out, span_of(editor->item));
    else
        print_flow_entry(editor, level);
}

/* If the last child has lines of its own, the new one gets a line too. */
static void add_in_brackets(struct editor *editor, const struct outline *parent,
                            enum edit_level level)
{
    const struct outline *last = parent->last;

    copy_up_to(editor, last ? last->end : parent->end - 1);
    if (!last) {
        print_child(editor, level);
        return;
    }

    struct span indent = line_before(editor, last->key ? last->key->start : last->start);
    struct span after = span_trim(span_after(editor->text, last->end));
    bool has_last_comma = span_starts_with(after, SPAN(","));

    if (span_trim(indent).len || line_end(editor, last->end) >= parent->end) {
        buffer_add(editor->out, SPAN(", "));
        print_child(editor, level);
        return;
    }
    buffer_add(editor->out, has_last_comma ? SPAN("") : SPAN(","));
    copy_line_of(editor, last->end);
    buffer_printf(editor->out, "%s%.*s", editor->newline, SPAN_FORMAT(indent));
    print_child(editor, level);
    buffer_add(editor->out, has_last_comma ? SPAN(",") : SPAN(""));
}

static void add_to_block_list(struct editor *editor, const struct outline *list)
{
    size_t dash = list->first->start;

    while (dash && editor->text.data[dash] != '-')
        dash--;
    copy_line_of(editor, list->end);
    start_line(editor, column_of(editor, dash));
    buffer_printf(editor->out, "- %s", editor->item);
}

/* The value is nothing, `~` or `null`. */
static void replace_null(struct editor *editor, const struct outline *value, enum edit_level level,
                         bool is_in_brackets)
{
    size_t start = value->start;

    while (start && editor->text.data[start - 1] == ' ')
        start--;
    copy_up_to(editor, start);
    editor->copied = value->end;
    if (is_in_brackets) {
        buffer_add(editor->out, SPAN(" "));
        print_flow_value(editor, level);
        return;
    }
    copy_line_of(editor, value->end);
    print_block_value(editor, level, column_of(editor, value->key->start) + editor->indent_step);
}

/* `allow` has one rule, whose keys are on lines of their own. */
static void make_block_list(struct editor *editor, const struct outline *rule)
{
    size_t start = rule->first->key->start;
    int column = column_of(editor, start);

    copy_up_to(editor, start);
    buffer_add(editor->out, SPAN("- "));
    for (size_t at = start; at + 1 < rule->end; at++)
        if (is_break(editor->text.data[at]) && !is_break(editor->text.data[at + 1])) {
            copy_up_to(editor, at + 1);
            buffer_add(editor->out, SPAN("  "));
        }
    copy_line_of(editor, rule->end);
    start_line(editor, column);
    buffer_printf(editor->out, "- %s", editor->item);
}

static void edit_rules(struct editor *editor, const struct outline *value)
{
    if (value->kind == OUTLINE_LIST && value->is_flow) {
        add_in_brackets(editor, value, LEVEL_ALLOW);
    } else if (value->kind == OUTLINE_LIST) {
        add_to_block_list(editor, value);
    } else if (value->kind == OUTLINE_MAP && !value->is_flow) {
        make_block_list(editor, value);
    } else if (value->kind == OUTLINE_MAP) {
        copy_up_to(editor, value->start);
        buffer_add(editor->out, SPAN("["));
        copy_up_to(editor, value->end);
        buffer_printf(editor->out, ", %s]", editor->item);
    } else {
        copy_up_to(editor, value->start);
        editor->copied = value->end;
        print_flow_value(editor, LEVEL_ALLOW);
        editor->has_copied_list &= value->kind == OUTLINE_ALIAS;
    }
}

/* `meaning` is the same value in the document. */
static void edit_value(struct editor *editor, const struct outline *value,
                       const struct node *meaning, enum edit_level level, bool is_in_brackets)
{
    if (!node_is_set(meaning)) {
        replace_null(editor, value, level, is_in_brackets);
        return;
    }
    if (level == LEVEL_ALLOW) {
        edit_rules(editor, value);
        return;
    }

    const struct outline *child = outline_get(value, keys[level]);

    if (child) {
        edit_value(editor, child, node_get(meaning, keys[level]), level + 1, value->is_flow);
    } else if (value->kind == OUTLINE_ALIAS) {
        copy_up_to(editor, value->start);
        buffer_add(editor->out, SPAN("{<<: "));
        copy_up_to(editor, value->end);
        buffer_add(editor->out, SPAN(", "));
        print_flow_entry(editor, level);
        buffer_add(editor->out, SPAN("}"));
    } else if (value->kind == OUTLINE_MAP && value->is_flow) {
        add_in_brackets(editor, value, level);
    } else if (value->kind == OUTLINE_MAP) {
        copy_line_of(editor, value->end);
        print_block_value(editor, level, column_of(editor, value->first->key->start));
    }
}

static bool differ_only_in(const struct node *a, const struct node *b, const char *key)
{
    for (const struct node *entry = a ? a->children : NULL; entry; entry = entry->next)
        if (!entry->key || (strcmp(entry->key->text, key) != 0 &&
                            !nodes_equal(entry, node_get(b, entry->key->text))))
            return false;
    for (const struct node *entry = b ? b->children : NULL; entry; entry = entry->next)
        if (!entry->key || (strcmp(entry->key->text, key) != 0 && !node_get(a, entry->key->text)))
            return false;
    return true;
}

static bool has_one_more(const struct node *before, const struct node *after,
                         const struct node *rule)
{
    const struct node *item = node_first(after);

    ITEMS_FOREACH (old, before) {
        if (!item || !nodes_equal(old, item))
            return false;
        item = node_following(after, item);
    }
    return item && nodes_equal(item, rule) && !node_following(after, item);
}

static struct result check_result(const struct node *before, struct span text, const char *name,
                                  const struct node *rule, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const struct node *after;

    if (text.len > DOCUMENT_SIZE_MAX)
        return error_usage(err, "it would be larger than a Sandboxfile may be");
    if (result_failed(document_parse("", text, &arena, &after, err)))
        return error_usage(err, "keyweir cannot edit its layout");
    after = node_get(after, "sandboxes");
    if (!differ_only_in(before, after, name))
        return error_usage(err, "other sandboxes share this one's rules through an anchor, and "
                                "would get the new rule too");
    before = node_get(before, name);
    after = node_get(after, name);

    const struct node *old_network = node_get(before, "network");
    const struct node *new_network = node_get(after, "network");

    if (!differ_only_in(before, after, "network") ||
        !has_one_more(node_get(old_network, "allow"), node_get(new_network, "allow"), rule))
        return error_usage(err, "keyweir cannot edit its layout");
    if (!differ_only_in(old_network, new_network, "allow"))
        return error_usage(err, "the sandbox takes its 'network' from an anchor, and a copy would "
                                "miss later changes there");
    return RESULT_OK;
}

/* As --allow reads it. */
static struct result parse_rule(const char *text, struct arena *arena, const struct node **rule,
                                struct error *err)
{
    if (text[0] == '{')
        return document_parse("the command line", span_of(text), arena, rule, err);

    struct node *node = arena_alloc(arena, sizeof *node);

    if (!node)
        return error_no_memory(err);
    *node = (struct node){.kind = NODE_TEXT, .text = text};
    *rule = node;
    return RESULT_OK;
}

/* A rule in braces stays as it was typed, if that fits into a line of any list. */
static void print_item(struct buffer *out, const char *text, const struct node *rule, bool as_json)
{
    if (!as_json && rule->kind == NODE_MAP && !strpbrk(text, "#&\r\n") &&
        span_ends_with(span_of(text), SPAN("}")))
        buffer_add(out, span_of(text));
    else
        print_rule(out, rule, as_json);
}

void rule_print_as_item(struct buffer *out, const char *text)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const struct node *rule;
    struct error ignored;

    if (result_failed(parse_rule(text, &arena, &rule, &ignored)))
        out->failed = true;
    else
        print_item(out, text, rule, false);
}

static int indent_step_of(const struct editor *editor, const struct outline *sandboxes)
{
    int step = column_of(editor, sandboxes->first->key->start);

    return !sandboxes->is_flow && step >= 2 && step <= 8 ? step : 2;
}

static bool is_utf16(struct span text)
{
    return span_starts_with(text, SPAN("\xff\xfe")) || span_starts_with(text, SPAN("\xfe\xff"));
}

static struct result add_rule(struct edited_text *edited, const char *name, const char *rule_text,
                              struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(buffer_free) struct buffer item = {0};
    CLEANUP(buffer_free) struct buffer out = {0};
    struct span text = buffer_span(&edited->text);
    const struct outline *outline;
    const struct node *root;
    const struct node *rule;

    TRY(parse_rule(rule_text, &arena, &rule, err));
    if (result_failed(document_parse("", text, &arena, &root, err)))
        return error_usage(err, "it is no longer valid, as 'keyweir check' shows");

    const struct node *sandboxes = node_get(root, "sandboxes");
    const struct node *sandbox = node_get(sandboxes, name);
    const struct node *old_rules = node_get(node_get(sandbox, "network"), "allow");

    if (!sandbox)
        return error_usage(err, "it no longer has the sandbox '%s'", name);
    ITEMS_FOREACH (old, old_rules)
        if (nodes_equal(old, rule))
            return RESULT_OK;
    if (is_utf16(text))
        return error_usage(err, "it is saved as UTF-16, and keyweir edits only UTF-8");
    if (result_failed(outline_parse(text, &arena, &outline)))
        return error_no_memory(err);

    const struct outline *written = outline_get(outline, "sandboxes");

    if (!outline_get(written, name))
        return error_usage(err, "its sandboxes come from an anchor");

    struct editor editor = {.text = text,
                            .out = &out,
                            .newline = span_find(text, SPAN("\r\n")) ? "\r\n" : "\n",
                            .is_json = outline->is_flow && text.data[written->key->start] == '"',
                            .old_rules = old_rules};

    print_item(&item, rule_text, rule, editor.is_json);
    editor.item = buffer_text(&item);
    editor.indent_step = indent_step_of(&editor, written);
    edit_value(&editor, outline_get(written, name), sandbox, LEVEL_SANDBOX, written->is_flow);
    copy_up_to(&editor, text.len);
    if (out.failed || item.failed)
        return error_no_memory(err);
    TRY(check_result(sandboxes, buffer_span(&out), name, rule, err));
    edited->has_copied_list |= editor.has_copied_list;
    buffer_free(&edited->text);
    edited->text = out;
    out = (struct buffer){0};
    return RESULT_OK;
}

struct result sandboxfile_add_rules(struct span content, const char *sandbox,
                                    const char *const *rules, struct edited_text *edited,
                                    struct error *err)
{
    buffer_add(&edited->text, content);
    if (edited->text.failed)
        return error_no_memory(err);
    TEXTS_FOREACH (rule, rules)
        TRY(add_rule(edited, sandbox, rule, err));
    return RESULT_OK;
}

void edited_text_free(struct edited_text *edited)
{
    buffer_free(&edited->text);
}
