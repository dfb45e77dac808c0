/* Turns the API's policy and vault into netd's rules, bindings and leases. */
#include "api/opensandbox/egress.h"
#include "base/file.h"
#include "base/random.h"
#include "base/text.h"
#include "policy/compat/opensandbox.h"
#include "policy/compat/overlay.h"

enum {
    /* A lease outlives its binding, so that its value is still masked. */
    LEASES_MAX = 1024,
    NAME_HASH_LEN = 4,
    UNGUESSABLE_LEN = 32,
};

/* Changes with all but the value, so that the gate never has a new value with an old binding. */
static const char *lease_name(const char *binding_name, const json_t *binding, const json_t *use,
                              struct arena *arena)
{
    json_auto_t *terms = json_pack("[OO*]", json_field(binding, "match"), use);
    AUTO_FREE char *text = json_dumps(terms, JSON_SORT_KEYS);
    CLEANUP(buffer_free) struct buffer hash = {0};
    uint8_t digest[SHA256_DIGEST_LENGTH];

    arena->failed |= !text;
    SHA256((const uint8_t *)text, span_of(text).len, digest);
    text_as_hex(&hash, span_bytes(digest, NAME_HASH_LEN));
    return arena_printf(arena, "%s@%s.%s", use ? json_field_text(use, "credential") : "",
                        binding_name, buffer_text(&hash));
}

static json_t *first_lease_name(const char *name, const json_t *binding, struct arena *arena)
{
    return json_string(
        lease_name(name, binding, json_array_get(json_field(binding, "uses"), 0), arena));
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
        if (other != binding && binding_has_wildcard_over(binding, other) &&
            json_array_append(names, json_object_get(first_names, name)) < 0)
            return NULL;
    return MOVE(names);
}

static json_t *compile_use(const char *name, const json_t *binding, const json_t *use,
                           json_t *yields, struct arena *arena)
{
    const json_t *match = json_field(binding, "match");

    return json_pack("{s:s, s:s, s:O, s:O, s:O, s:O*, s:O*, s:O*, s:O, s:b, s:b}", "name",
                     lease_name(name, binding, use, arena), "label", name, "hosts",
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
        if (json_object_set_new(first_names, name, first_lease_name(name, binding, &arena)) < 0)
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

struct result egress_amend(struct policy *policy, void *context, struct error *err)
{
    const struct egress *egress = context;
    const struct egress_state *state = &egress->state;
    json_auto_t *rules = json_copy(state->standing);
    json_auto_t *whole = json_copy(state->policy);
    json_auto_t *losses = json_array();

    if (json_array_extend(rules, json_field(state->policy, "egress")) < 0 ||
        json_object_set(whole, "egress", rules) < 0)
        return error_no_memory(err);

    json_auto_t *overlay =
        json_pack("{s:o, s:o}", "network", opensandbox_network(whole, losses), "bindings",
                  compile_bindings(json_field(state->vault, "bindings")));

    if (json_array_size(losses))
        notice("%s%s", json_item_text(losses, 0),
               json_array_size(losses) > 1 ? "; nor have some others" : "");
    if (!overlay)
        return error_no_memory(err);
    return policy_add_overlay(
        policy, overlay,
        egress->is_strict ? OVERLAY_REFUSE_DENIED_HOSTS : OVERLAY_ACCEPT_DENIED_HOSTS, err);
}

static struct result lease_use(struct egress *egress, const char *name, const json_t *use,
                               struct error *err)
{
    const json_t *credential = json_field(json_field(egress->state.vault, "credentials"),
                                          json_field_text(use, "credential"));
    struct span value = span_of(json_field_text(credential, "value"));
    const char *placeholder = json_field_text(use, "placeholder");
    const struct leases *leases = supervisor_leases(egress->supervisor);
    const struct lease *lease = leases_find(leases, name);
    char unguessable[UNGUESSABLE_LEN + 1];
    struct message message;
    size_t count = 0;

    if (lease && lease_message(lease, 0, &message) && span_equal(message.lease.value, value))
        return RESULT_OK;
    for (const struct lease *other = leases->first; other; other = other->next)
        count++;
    if (!lease && count >= LEASES_MAX)
        return error_usage(err, "this sidecar has held %d different bindings; restart it for more",
                           LEASES_MAX);
    random_text(unguessable, UNGUESSABLE_LEN, "abcdefghijklmnopqrstuvwxyz");
    return secret_store_put(supervisor_secrets(egress->supervisor), name,
                            placeholder ? placeholder : unguessable, value, err);
}

static struct result enforce(struct egress *egress, struct error *err)
{
    CLEANUP(arena_free) struct arena arena = {0};
    const char *name;
    json_t *binding;
    json_t *use;
    size_t index;

    TRY(supervisor_rebind(egress->supervisor, err));
    json_object_foreach (json_field(egress->state.vault, "bindings"), name, binding)
        json_array_foreach (json_field(binding, "uses"), index, use)
            TRY(lease_use(egress, lease_name(name, binding, use, &arena), use, err));
    return RESULT_OK;
}

struct result egress_save(struct egress *egress, const json_t *policy, struct error *err)
{
    AUTO_FREE char *text = json_dumps(policy, JSON_INDENT(2));

    if (!text || json_object_set_new(
                     egress->supervisor->identity.kept, KEPT_POLICY,
                     json_pack("{s:s, s:O}", "first", egress->first_rules, "live", policy)) < 0)
        return error_no_memory(err);
    if (egress->policy_file)
        TRY(file_replace(egress->policy_file, span_of(text), 0600, err));
    return identity_save(egress->supervisor, err);
}

struct result egress_switch(struct egress *egress, struct egress_state next, struct error *err)
{
    struct egress_state before = egress->state;
    uint32_t revision = supervisor_spec(egress->supervisor)->revision;
    struct error unmended;

    egress->state = next;
    egress->is_strict = next.standing == before.standing;

    bool is_done =
        !result_failed(enforce(egress, err)) &&
        (next.policy == before.policy || !result_failed(egress_save(egress, next.policy, err)));

    egress->is_strict = false;
    if (is_done) {
        json_incref(next.policy);
        json_incref(next.vault);
        json_incref(next.standing);
        egress_state_free(&before);
        return RESULT_OK;
    }
    egress->state = before;
    if (supervisor_spec(egress->supervisor)->revision == revision)
        return RESULT_FAILED;
    if (result_failed(enforce(egress, &unmended)))
        supervisor_abort(egress->supervisor, &unmended);
    /* What could not be written then is likely to be as it was. */
    if (result_failed(egress_save(egress, before.policy, &unmended)))
        notice("%s", unmended.text);
    return RESULT_FAILED;
}

void egress_state_free(struct egress_state *state)
{
    json_decref(state->policy);
    json_decref(state->vault);
    json_decref(state->standing);
    *state = (struct egress_state){0};
}
