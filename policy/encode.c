/* Writes a policy, and the host's upstream settings, as bytes for decode.c. Both ends are the same
 * build, so plain structs go as they lie in memory. */
#include "policy/compiled.h"
#include "policy/upstream.h"

static void add_texts(struct buffer *out, const char *const *list)
{
    TEXTS_FOREACH (text, list)
        buffer_add_string(out, text);
    buffer_add_string(out, "");
}

static void add_limits(struct buffer *out, const struct limits *limits)
{
    buffer_add(out, span_bytes(limits, sizeof *limits));
}

static void add_rules(struct buffer *out, const struct rules *rules)
{
    buffer_add_number(out, rules->count, 4);
    for (const struct rule *rule = rules->first; rule; rule = rule->next) {
        buffer_add_string(out, rule->text);
        buffer_add_number(out, rule->kind, 1);
        buffer_add_string(out, rule->name);
        buffer_add(out, span_bytes(&rule->prefix, sizeof rule->prefix));
        buffer_add_prefixed(
            out, span_bytes(rule->services, rule->service_count * sizeof *rule->services), 4);
        add_texts(out, rule->methods);
        add_texts(out, rule->paths);
        buffer_add_string(out, rule->repository);
        add_texts(out, rule->push);
        add_texts(out, rule->except);
        buffer_add(out, span_bytes(&rule->body_max, sizeof rule->body_max));
        buffer_add_number(out, rule->is_private, 1);
        add_limits(out, &rule->limits);
    }
}

static void add_issuers(struct buffer *out, const struct issuer *issuer)
{
    for (; issuer; issuer = issuer->next) {
        add_texts(out, issuer->hosts);
        add_texts(out, issuer->methods);
        add_texts(out, issuer->paths);
        add_texts(out, issuer->links);
        add_texts(out, issuer->tokens);
    }
    add_texts(out, NULL);
}

static void add_binding(struct buffer *out, const struct binding *binding)
{
    buffer_add_string(out, binding->name);
    add_texts(out, binding->methods);
    add_texts(out, binding->paths);
    add_texts(out, binding->headers);
    add_texts(out, binding->query_keys);
    add_texts(out, binding->form_keys);
    buffer_add_number(out, binding->in_path, 1);
    buffer_add_number(out, binding->in_body, 1);
    buffer_add_number(out, binding->encodes_path_fully, 1);
    buffer_add_number(out, binding->ignores_misuse, 1);
    add_texts(out, binding->stray_routes);
    add_texts(out, binding->yields_to);
    buffer_add_string(out, binding->inject_header);
    buffer_add_string(out, binding->inject_value);
    add_texts(out, binding->aws_services);
    add_texts(out, binding->aws_regions);
    buffer_add_number(out, binding->exclusive, 1);
    add_texts(out, binding->accepted_places);
    add_texts(out, binding->plain_keys);
    add_issuers(out, binding->issuers);
    buffer_add_number(out, binding->longest_user_name, 1);
    buffer_add_number(out, binding->on_misuse, 1);
    buffer_add_prefixed(out, binding->login, 4);
    add_rules(out, &binding->hosts);
}

void policy_encode(const struct policy *policy, struct buffer *out)
{
    add_limits(out, &policy->limits);
    buffer_add_number(out, policy->observe, 1);
    buffer_add_number(out, policy->inspection, 1);
    buffer_add(out, span_bytes(policy->stand_ins, sizeof policy->stand_ins));
    buffer_add_prefixed(
        out, span_bytes(policy->public_ranges, policy->public_range_count * sizeof(struct prefix)),
        4);
    add_rules(out, &policy->block);
    add_rules(out, &policy->allow);
    add_rules(out, &policy->passthrough);
    for (const struct binding *binding = policy->bindings; binding; binding = binding->next)
        add_binding(out, binding);
    buffer_add_string(out, "");
}

void upstream_encode(const struct upstream *upstream, struct buffer *out)
{
    buffer_add(out, span_bytes(upstream->dns, sizeof upstream->dns));
    buffer_add_number(out, upstream->dns_count, 1);
    buffer_add_number(out, upstream->dns_lacks_short_names, 1);
    buffer_add_string(out, upstream->proxy.host);
    buffer_add_number(out, upstream->proxy.port, 2);
    buffer_add_string(out, upstream->proxy.credentials);
    buffer_add_number(out, upstream->proxy.resolves_names, 1);
    add_rules(out, &upstream->no_proxy);
}
