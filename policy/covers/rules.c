#include "policy/covers/rules.h"

#include <limits.h>

static struct cover_rule *new_rule(struct cover_rules *rules, struct span path)
{
    struct cover_rule *rule = arena_alloc(&rules->arena, sizeof *rule);

    return rule && (rule->path = arena_string(&rules->arena, path)) ? rule : NULL;
}

static bool add_effects(struct cover_rule *to, unsigned effects, enum content_kind content)
{
    bool is_new = to && (effects & ~to->effects || content > to->content);

    if (is_new) {
        to->effects |= effects;
        to->content = content > to->content ? content : to->content;
    }
    return is_new;
}

static struct cover_rule *rule_for_path(struct cover_rules *rules, struct span path)
{
    struct cover_rule *rule = table_get(&rules->paths, path);

    if (!rule && (rule = new_rule(rules, path)))
        rules->arena.failed |= result_failed(table_put(&rules->paths, path, rule));
    return rule;
}

static struct cover_rule *rule_for_pattern(struct cover_rules *rules, const char *pattern)
{
    struct cover_rule *rule = rules->patterns;

    while (rule && strcmp(rule->path, pattern) != 0)
        rule = rule->next;
    if (!rule && (rule = new_rule(rules, span_of(pattern)))) {
        rule->is_pattern = true;
        rule->next = rules->patterns;
        rules->patterns = rule;
    }
    return rule;
}

bool cover_rules_add(struct cover_rules *rules, struct cover_rule rule)
{
    if (rule.is_pattern)
        return add_effects(rule_for_pattern(rules, rule.path), rule.effects, rule.content);
    for (const char *end = rule.path; *end && (end = strchr(end + 1, '/'));)
        add_effects(rule_for_path(rules, span_bytes(rule.path, (size_t)(end - rule.path))),
                    EFFECT_LEADS_TO_RULE, CONTENT_UNCHECKED);
    return add_effects(rule_for_path(rules, span_of(rule.path)), rule.effects, rule.content);
}

const struct cover_rule *cover_rules_find(const struct cover_rules *rules, struct span path)
{
    return table_get(&rules->paths, path);
}

static void encode_rule(void *value, void *out)
{
    const struct cover_rule *rule = value;
    unsigned effects = rule->effects & ~(unsigned)EFFECT_LEADS_TO_RULE;

    if (!effects)
        return;

    size_t start = nv_begin(out, "rule");

    nv_add_text(out, "path", rule->path);
    nv_add_number(out, "is_pattern", rule->is_pattern);
    nv_add_number(out, "effects", effects);
    nv_add_number(out, "content", rule->content);
    nv_end(out, start);
}

void cover_rules_encode(struct buffer *out, const struct cover_rules *rules)
{
    table_each(&rules->paths, encode_rule, out);
    for (struct cover_rule *rule = rules->patterns; rule; rule = rule->next)
        encode_rule(rule, out);
    out->failed |= rules->arena.failed;
}

bool cover_rules_decode(struct nv_reader *in, unsigned allowed, struct cover_rules *rules)
{
    struct nv_reader item;
    bool has_changed = false;

    for (struct nv_iterator list = nv_each(in, "rule"); nv_next_list(&list, &item);) {
        struct cover_rule rule = {.path = nv_text(&item, "path"),
                                  .is_pattern = nv_flag(&item, "is_pattern"),
                                  .effects = (unsigned)nv_number(&item, "effects", EFFECTS_ALL),
                                  .content = nv_number(&item, "content", CONTENT_KIND_LAST)};

        if (rule.path[0] != '/' || strlen(rule.path) >= 2 * (size_t)PATH_MAX ||
            rule.effects & ~allowed)
            nv_fail(in);
        if (in->failed)
            break;
        has_changed |= cover_rules_add(rules, rule);
    }
    return has_changed;
}

void cover_rules_free(struct cover_rules *rules)
{
    table_forget(&rules->paths);
    arena_free(&rules->arena);
    rules->patterns = NULL;
}
