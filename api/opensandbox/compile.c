/* Each use of a credential in the vault becomes one secret, with one binding of keyweir's. */
#include "api/opensandbox/compile.h"

#include "api/opensandbox/vault_binding.h"
#include "base/random.h"
#include "base/text.h"
#include "policy/compat/opensandbox.h"

enum {
    NAME_HASH_SIZE = 4,
    RANDOM_PLACEHOLDER_LEN = 32,
};

/* The name changes whenever anything but the value does. So the gate never has a new value together
 * with an old binding. `use` is NULL for a binding without credentials. */
static const char *secret_name(const char *binding_name, const json_t *binding, const json_t *use,
                               struct arena *arena)
{
    json_auto_t *terms = json_pack("[OO*]", json_field(binding, "match"), use);
    AUTO_FREE char *text = json_dumps(terms, JSON_SORT_KEYS);
    CLEANUP(buffer_free) struct buffer hex = {0};
    struct sha256 hash = sha256_of(span_of(text));

    text_as_hex(&hex, span_bytes(hash.bytes, NAME_HASH_SIZE));
    arena->failed |= !text || hex.failed;
    return arena_printf(arena, "%s@%s.%s", use ? json_field_text(use, "credential") : "",
                        binding_name, buffer_text(&hex));
}

static json_t *first_secret_name(const char *name, const json_t *binding, struct arena *arena)
{
    return json_string(
        secret_name(name, binding, json_array_get(json_field(binding, "uses"), 0), arena));
}

/* In OpenSandbox a request gets one binding, and a host's name wins over a wildcard. So a binding
 * yields to each other one that names a host below its wildcards. `first_names` has, for each
 * binding, the name of its first entry in the overlay. */
static json_t *list_yields(json_t *bindings, const json_t *binding, const json_t *first_names)
{
    json_auto_t *names = json_array();
    const char *name;
    json_t *other;

    json_object_foreach (bindings, name, other)
        if (other != binding && vault_binding_has_wildcard_over(binding, other) &&
            json_array_append(names, json_object_get(first_names, name)) < 0)
            return NULL;
    return MOVE(names);
}

static json_t *compile_use(const char *name, const json_t *binding, const json_t *use,
                           json_t *yields, struct arena *arena)
{
    const json_t *match = json_field(binding, "match");

    return json_pack("{s:s, s:s, s:O, s:O, s:O, s:O*, s:O*, s:O*, s:O, s:b, s:b}", "name",
                     secret_name(name, binding, use, arena), "label", name, "hosts",
                     json_field(match, "hosts"), "methods", json_field(match, "methods"), "paths",
                     json_field(match, "paths"), "header", json_field(use, "header"), "format",
                     json_field(use, "format"), "in", json_field(use, "in"), "yields_to", yields,
                     "ignores_misuse", true, "encodes_path_fully", true);
}

/* The overlay gets a binding for each header and each substitution. NULL without memory. */
static json_t *compile_bindings(json_t *bindings)
{
    CLEANUP(arena_free) struct arena arena = {0};
    json_auto_t *first_names = json_object();
    json_auto_t *compiled = json_array();
    const char *name;
    json_t *binding;

    json_object_foreach (bindings, name, binding)
        if (json_object_set_new(first_names, name, first_secret_name(name, binding, &arena)) < 0)
            return NULL;
    json_object_foreach (bindings, name, binding) {
        json_auto_t *yields = list_yields(bindings, binding, first_names);
        const json_t *uses = json_field(binding, "uses");

        /* A binding without credentials is still added, so that it overrides a wildcard binding. */
        for (size_t i = 0; i == 0 || i < json_array_size(uses); i++)
            if (json_array_append_new(compiled, compile_use(name, binding, json_array_get(uses, i),
                                                            yields, &arena)) < 0)
                return NULL;
    }
    return arena.failed ? NULL : MOVE(compiled);
}

/* NULL without memory. */
static json_t *compile_network(const struct egress_state *state)
{
    json_auto_t *rules = json_copy(state->always_rules);
    json_auto_t *policy = json_copy(state->policy);
    json_auto_t *losses = json_array();

    if (json_array_extend(rules, json_field(state->policy, "egress")) < 0 ||
        json_object_set(policy, "egress", rules) < 0)
        return NULL;

    json_t *network = opensandbox_network(policy, losses);

    if (json_array_size(losses))
        notice("%s%s", json_item_text(losses, 0),
               json_array_size(losses) > 1 ? "; nor have some others" : "");
    return network;
}

/* A header's value is set whether or not the workload sends a placeholder. Its secret still needs
 * one, which must not occur in any request. */
static const char *placeholder_of(const json_t *use, struct arena *arena)
{
    char random[RANDOM_PLACEHOLDER_LEN + 1];

    if (json_field(use, "placeholder"))
        return json_field_text(use, "placeholder");
    random_text(random, RANDOM_PLACEHOLDER_LEN, "abcdefghijklmnopqrstuvwxyz");
    return arena_printf(arena, "%s", random);
}

static void compile_secrets(const json_t *vault, struct arena *arena,
                            struct control_overlay *overlay)
{
    CLEANUP(buffer_free) struct buffer list = {0};
    const char *name;
    json_t *binding;
    json_t *use;
    size_t index;

    json_object_foreach (json_field(vault, "bindings"), name, binding) {
        json_array_foreach (json_field(binding, "uses"), index, use) {
            const json_t *credential =
                json_field(json_field(vault, "credentials"), json_field_text(use, "credential"));
            struct control_overlay_secret secret = {
                .name = secret_name(name, binding, use, arena),
                .placeholder = placeholder_of(use, arena),
                .value = span_of(json_field_text(credential, "value")),
            };

            buffer_add(&list, span_bytes(&secret, sizeof secret));
        }
    }
    arena->failed |= list.failed;

    void *secrets = list.len ? arena_alloc(arena, list.len) : NULL;

    overlay->secrets = secrets ? memcpy(secrets, list.data, list.len) : NULL;
    overlay->secret_count = list.len / sizeof *overlay->secrets;
}

struct result compile_overlay(const struct egress_state *state, struct arena *arena,
                              struct control_overlay *overlay, struct error *err)
{
    json_auto_t *rules = json_pack("{s:o, s:o}", "network", compile_network(state), "bindings",
                                   compile_bindings(json_field(state->vault, "bindings")));
    AUTO_FREE char *text = json_dumps(rules, JSON_COMPACT);

    overlay->rules = arena_copy(arena, span_of(text));
    compile_secrets(state->vault, arena, overlay);
    return text && !arena->failed ? RESULT_OK : error_no_memory(err);
}
