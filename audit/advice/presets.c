/* Compares the built-in presets with one another, with the runs' policies and with their traffic.
 */
#include "audit/advice/presets.h"

#include "audit/advice/attempt.h"
#include "policy/compiled.h"
#include "policy/coverage.h"
#include "policy/files/document.h"
#include "policy/files/widening.h"

extern const struct span presets_yaml;

static uint64_t bit(size_t index)
{
    return (uint64_t)1 << index;
}

static bool lies_within(const struct policy *preset, const struct policy *outer)
{
    for (const struct rule *rule = preset->allow.first; rule; rule = rule->next) {
        if (!rule_was_allowed(outer, preset, rule) ||
            (outer->observe && rule_lifts_restriction(outer, preset, rule)))
            return false;
        for (const struct rule *pinned = outer->passthrough.first; pinned; pinned = pinned->next)
            if (rules_overlap(pinned, rule))
                return false;
    }
    return true;
}

static void find_wider_presets(struct preset_choice *presets)
{
    struct candidate_preset *items = presets->items;

    for (size_t i = 0; i < presets->count; i++)
        for (size_t j = 0; j < presets->count; j++)
            if (i != j && lies_within(items[i].sandbox.policy, items[j].sandbox.policy))
                items[i].wider |= bit(j);
}

struct result presets_load(struct preset_choice *presets, struct error *err)
{
    static const struct host_config no_config;
    const struct node *document;

    TRY(document_parse("presets.yaml", presets_yaml, &presets->arena, &document, err));
    for (const struct node *node = document->children; node && presets->count < PRESETS_MAX;
         node = node->next) {
        struct candidate_preset *preset = &presets->items[presets->count++];

        preset->name = arena_printf(&presets->arena, "preset:%s", node->key->text);
        TRY(sandbox_load(&(struct sandbox_request){.allow = (const char *[]){preset->name, NULL},
                                                   .has_no_file = true},
                         &no_config, &preset->sandbox, err));
    }
    find_wider_presets(presets);
    return RESULT_OK;
}

void presets_free(struct preset_choice *presets)
{
    for (size_t i = 0; i < presets->count; i++)
        sandbox_free(&presets->items[i].sandbox);
    table_forget(&presets->by_policy);
    arena_free(&presets->arena);
}

uint64_t presets_within(struct preset_choice *presets, const struct run_policy *run_policy)
{
    struct span key = span_bytes(&run_policy->number, sizeof run_policy->number);
    uint64_t *set = table_get(&presets->by_policy, key);

    if (set)
        return *set;
    if (!(set = arena_alloc(&presets->arena, sizeof *set)))
        return 0;
    for (size_t i = 0; i < presets->count; i++)
        if (lies_within(presets->items[i].sandbox.policy, run_policy->sandbox.policy))
            *set |= bit(i);
    presets->arena.failed |= result_failed(table_put(&presets->by_policy, key, set));
    return *set;
}

uint64_t presets_allowing(const struct preset_choice *presets, const struct entry *entry,
                          const struct destination *destination)
{
    uint64_t set = 0;

    for (size_t i = 0; i < presets->count; i++) {
        const struct policy *policy = presets->items[i].sandbox.policy;
        struct decision decision = policy_decide_connection(policy, destination);
        bool sees_requests =
            decision_passes(decision) && (decision.inspect || decision.protocol == PROTOCOL_HTTP);

        if (sees_requests && entry_text(entry, "method"))
            decision = entry_decide_request(entry, policy, destination);
        /* The log lacks the requests of an uninspected connection. They are assumed to be reads. */
        else if (sees_requests && !entry_is_true(entry, "inspected"))
            decision = policy_decide_request(policy, destination, SPAN("GET"), SPAN("/"));
        if (decision_passes(decision))
            set |= bit(i);
    }
    return set;
}

/* The preset of the set that lies within all the others, as maven does within gradle; or NULL. */
static struct candidate_preset *narrowest_of(struct preset_choice *presets, uint64_t set)
{
    for (size_t i = 0; i < presets->count; i++)
        if ((set & ~presets->items[i].wider) == bit(i))
            return &presets->items[i];
    return NULL;
}

/* A preset allows more hosts than the run used. It is chosen only if it replaces two or more hosts,
 * or if it forbids the writes that a plain rule for the host would allow. */
void presets_consider(struct preset_choice *presets, const struct host_use *use)
{
    struct candidate_preset *preset = narrowest_of(presets, use->presets);

    if (!use->connections || !preset || !host_use_is_unrestricted(use))
        return;
    if (!preset->first_host)
        preset->first_host = use->destination.name;

    bool is_second_host = strcmp(preset->first_host, use->destination.name) != 0;
    struct decision write =
        policy_decide_request(preset->sandbox.policy, &use->destination, SPAN("PUT"), SPAN("/"));

    preset->is_chosen |= is_second_host || !decision_passes(write);
}

static uint64_t chosen_set(const struct preset_choice *presets)
{
    uint64_t set = 0;

    for (size_t i = 0; i < presets->count; i++)
        if (presets->items[i].is_chosen)
            set |= bit(i);
    return set;
}

const char **presets_chosen(struct preset_choice *presets)
{
    uint64_t chosen = chosen_set(presets);
    const char **names = NULL;

    for (size_t i = 0; i < presets->count; i++)
        if (presets->items[i].is_chosen && !(presets->items[i].wider & chosen))
            texts_add(&presets->arena, &names, presets->items[i].name);
    return names;
}

bool presets_replace(const struct preset_choice *presets, const struct host_use *use)
{
    return (use->presets & chosen_set(presets)) && !use->is_private &&
           host_use_is_unrestricted(use);
}
