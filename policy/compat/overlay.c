/* Reads an overlay with the readers of the Sandboxfile. */
#include "policy/compat/overlay.h"

#include "policy/compat/rule_lists.h"
#include "policy/files/sections.h"

/* The node has no file, like one that comes from the command line. */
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

static struct result add_rules(struct reader *reader, struct policy *policy, const json_t *given)
{
    json_auto_t *network = json_deep_copy(given);

    if (policy->inspection == INSPECT_ALL && !open_web_ports(json_object_get(network, "allow")))
        return error_no_memory(reader->err);

    const struct node *node = node_from(network, reader->arena);

    if (!node || reader->arena->failed)
        return error_no_memory(reader->err);
    TRY(read_rules(reader, node_get(node, "allow"), USE_ALLOW, &policy->allow));
    return read_rules(reader, node_get(node, "block"), USE_BLOCK, &policy->block);
}

/* A copy in the arena. NULL if `value` is no string. */
static const char *copy_text(struct arena *arena, const json_t *value)
{
    return json_is_string(value) ? arena_printf(arena, "%s", json_string_value(value)) : NULL;
}

/* `host` is a name, or "*." and a name. A wildcard is judged by one name below it. */
static bool allows_host(const struct policy *policy, struct span host)
{
    struct destination destination = {.port = PORT_HTTPS};
    bool is_wildcard = span_starts_with(host, SPAN("*"));

    snprintf(destination.name, sizeof destination.name, "%s%.*s", is_wildcard ? "probe" : "",
             SPAN_FORMAT(span_after(host, is_wildcard)));
    return decision_passes(policy_decide_connection(policy, &destination));
}

static struct result check_hosts(const struct policy *policy, const json_t *given,
                                 struct error *err)
{
    struct span label = span_of(json_string_value(json_object_get(given, "label")));
    size_t index;
    json_t *item;

    json_array_foreach (json_object_get(given, "hosts"), index, item) {
        struct span host = span_of(json_string_value(item));

        if (!allows_host(policy, host))
            return error_usage(err, "the policy must allow %.*s, a host of the binding '%.*s'",
                               SPAN_FORMAT(host), SPAN_FORMAT(label));
    }
    return RESULT_OK;
}

/* Reads all of a binding but the requests that it covers. */
static void read_use(const json_t *given, struct arena *arena, struct binding *binding)
{
    static const char *every_name[] = {"*", NULL};
    const json_t *places = json_object_get(given, "in");
    size_t index;
    json_t *name;

    *binding = (struct binding){
        .name = copy_text(arena, json_object_get(given, "name")),
        .headers = json_object_get(places, "header") ? every_name : NULL,
        .query_keys = json_object_get(places, "query") ? every_name : NULL,
        .form_keys = json_object_get(places, "body") ? every_name : NULL,
        .in_path = json_object_get(places, "path"),
        .in_body = json_object_get(places, "body"),
        .encodes_path_fully = json_is_true(json_object_get(given, "encodes_path_fully")),
        .ignores_misuse = json_is_true(json_object_get(given, "ignores_misuse")),
        .inject_header = copy_text(arena, json_object_get(given, "header")),
        .inject_value = copy_text(arena, json_object_get(given, "format")),
        .is_from_overlay = true,
    };
    json_array_foreach (json_object_get(given, "yields_to"), index, name)
        texts_add(arena, &binding->yields_to, copy_text(arena, name));
}

static struct result add_binding(struct reader *reader, struct policy *policy, const json_t *given)
{
    const struct node *hosts = node_from(json_object_get(given, "hosts"), reader->arena);
    const struct node *methods = node_from(json_object_get(given, "methods"), reader->arena);
    const struct node *paths = node_from(json_object_get(given, "paths"), reader->arena);
    struct binding *binding = arena_alloc(reader->arena, sizeof *binding);
    size_t count = 0;

    for (const struct binding *other = policy->bindings; other; other = other->next)
        count++;
    if (count == BINDINGS_MAX)
        return error_usage(reader->err, "a sandbox has at most %d headers and substitutions",
                           BINDINGS_MAX);
    if (binding)
        read_use(given, reader->arena, binding);
    if (!binding || reader->arena->failed)
        return error_no_memory(reader->err);
    if (!binding->name || !hosts || !binding->inject_header != !binding->inject_value)
        return error_set(reader->err, "an overlay's binding lacks its name, hosts or format");

    struct result read = read_rules(reader, hosts, USE_SECRET, &binding->hosts);

    /* The policy takes the binding even after a failure, so that its hosts are freed. */
    if (result_failed(policy_add_binding(policy, binding)))
        return error_no_memory(reader->err);
    TRY(read);
    TRY(read_methods(reader, methods, &binding->methods));
    TRY(read_paths(reader, paths, &binding->paths));
    if (texts_contain(binding->paths, SPAN("/*")))
        binding->paths = NULL;
    return RESULT_OK;
}

struct result policy_add_overlay(struct policy *policy, const json_t *overlay,
                                 enum overlay_check check, struct error *err)
{
    struct reader reader = {.arena = &policy->arena, .folder = "/", .err = err};
    size_t index;
    json_t *binding;

    TRY(add_rules(&reader, policy, json_object_get(overlay, "network")));
    json_array_foreach (json_object_get(overlay, "bindings"), index, binding) {
        if (check == OVERLAY_REFUSE_DENIED_HOSTS)
            TRY(check_hosts(policy, binding, err));
        TRY(add_binding(&reader, policy, binding));
    }
    return RESULT_OK;
}
