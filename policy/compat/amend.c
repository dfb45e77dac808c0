#include "policy/compat/amend.h"

#include "policy/compat/reach.h"
#include "policy/files/parts.h"

/* As if the command line had said it. */
static struct node *node_from(const json_t *value, struct arena *arena)
{
    struct node *node = value ? arena_alloc(arena, sizeof *node) : NULL;
    struct node **end = node ? &node->children : NULL;
    const char *key;
    json_t *child;

    if (!node)
        return NULL;
    node->kind = json_is_object(value) ? NODE_MAP : json_is_array(value) ? NODE_LIST : NODE_TEXT;
    node->text = json_is_string(value) ? arena_printf(arena, "%s", json_string_value(value))
                 : json_is_true(value) ? "true"
                                       : "";
    for (size_t i = 0; (*end = node_from(json_array_get(value, i), arena)); i++)
        end = &(*end)->next;
    json_object_foreach ((json_t *)value, key, child) {
        json_auto_t *name = json_string(key);

        if (!(*end = node_from(child, arena)) || !((*end)->key = node_from(name, arena)))
            return NULL;
        end = &(*end)->next;
    }
    return node;
}

struct result policy_amend_rules(struct policy *policy, json_t *network, struct error *err)
{
    struct reader reader = {&policy->arena, "/", err};

    if (policy->inspection == INSPECT_ALL && !open_web_ports(json_object_get(network, "allow")))
        return error_no_memory(err);

    const struct node *node = node_from(network, &policy->arena);

    if (!node || policy->arena.failed)
        return error_no_memory(err);
    TRY(read_rules(&reader, node_get(node, "allow"), USE_ALLOW, &policy->allow));
    return read_rules(&reader, node_get(node, "block"), USE_BLOCK, &policy->block);
}

bool policy_reaches(const struct policy *policy, const char *host)
{
    struct destination destination = {.port = PORT_HTTPS};
    bool is_wildcard = host[0] == '*';

    snprintf(destination.name, sizeof destination.name, "%s%s", is_wildcard ? "probe" : "",
             host + is_wildcard);
    return decision_passes(policy_decide_connection(policy, &destination));
}

struct result policy_amend_binding(struct policy *policy, const char *name, const json_t *match,
                                   struct binding **binding, struct error *err)
{
    struct reader reader = {&policy->arena, "/", err};
    const struct node *node = node_from(match, &policy->arena);
    struct binding *made = *binding = arena_alloc(&policy->arena, sizeof *made);
    size_t count = 0;

    for (const struct binding *other = policy->bindings; other; other = other->next)
        count++;
    if (count == BINDINGS_MAX)
        return error_usage(err, "a sandbox has at most %d headers and substitutions", BINDINGS_MAX);
    if (!node || !made || policy->arena.failed)
        return error_no_memory(err);
    made->name = policy_keep(policy, name);
    made->is_ranked = true;

    struct result read = read_rules(&reader, node_get(node, "hosts"), USE_SECRET, &made->hosts);

    if (result_failed(policy_add_binding(policy, made)))
        return error_no_memory(err);
    TRY(read);
    TRY(read_methods(&reader, node_get(node, "methods"), &made->methods));
    TRY(read_paths(&reader, node_get(node, "paths"), &made->paths));
    if (texts_contain(made->paths, SPAN("/*")))
        made->paths = NULL;
    return RESULT_OK;
}

const char *policy_keep(struct policy *policy, const char *text)
{
    return arena_printf(&policy->arena, "%s", text);
}
