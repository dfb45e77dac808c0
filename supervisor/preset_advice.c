#include "supervisor/preset_advice.h"

#include "policy/compiled.h"
#include "policy/files/document.h"

extern const struct span presets_yaml;

static struct result load_all(const struct host_config *config, struct sandbox *presets)
{
    CLEANUP(arena_free) struct arena arena = {0};
    CLEANUP(buffer_free) struct buffer text = {0};
    const struct node *document;
    struct error ignored;

    TRY(document_parse("presets.yaml", presets_yaml, &arena, &document, &ignored));
    buffer_printf(&text, "{network: {allow: [");
    NODES_FOREACH (preset, document)
        buffer_printf(&text, "\"preset:%s\", ", preset->key->text);
    buffer_printf(&text, "]}}");
    return sandbox_load_rules(buffer_span(&text), config, presets, &ignored);
}

/* The number of its rules; or SIZE_MAX if one allows any request, as in an agent's preset. */
static size_t size_if_read_only(const struct policy *presets, const char *preset)
{
    size_t count = 0;

    for (const struct rule *rule = presets->allow.first; rule; rule = rule->next) {
        if (strcmp(rule->text, preset) != 0)
            continue;
        if (!rule->methods && !rule->repository)
            return SIZE_MAX;
        count++;
    }
    return count;
}

const struct rule *preset_rule_for(const struct destination *destination,
                                   const struct host_config *config, struct sandbox *presets)
{
    const struct rule *best = NULL;
    size_t best_size = SIZE_MAX;

    if (!destination->name[0] || result_failed(load_all(config, presets)))
        return NULL;
    RULES_FOREACH (rule, &presets->policy->allow, destination) {
        size_t size = size_if_read_only(presets->policy, rule->text);

        if (size < best_size && !rule->paths && texts_contain(rule->methods, SPAN("GET")) &&
            rule_service(rule, destination->port, false)) {
            best = rule;
            best_size = size;
        }
    }
    return best;
}
